#pragma once

// Layers that rearrange or resize their input, and have no state.

#include <cstdint>
#include <string>

#include "kiln/convolution.h"
#include "kiln/functional.h"
#include "kiln/module.h"

namespace kiln::nn {

class KILN_API Identity : public Layer {
 public:
  Tensor forward(const Tensor& input) const override { return input; }
};

class KILN_API Flatten : public Layer {
 public:
  explicit Flatten(std::int64_t start_dim = 1, std::int64_t end_dim = -1);

  Tensor forward(const Tensor& input) const override;
  std::string extra_repr() const override;

 private:
  std::int64_t start_dim_;
  std::int64_t end_dim_;
};

class KILN_API Unflatten : public Layer {
 public:
  Unflatten(std::int64_t dim, const Dims& unflattened_size);

  Tensor forward(const Tensor& input) const override;
  std::string extra_repr() const override;

 private:
  std::int64_t dim_;
  Dims unflattened_size_;
};

class KILN_API PixelShuffle : public Layer {
 public:
  explicit PixelShuffle(std::int64_t upscale_factor);

  Tensor forward(const Tensor& input) const override;
  std::string extra_repr() const override;

 private:
  std::int64_t upscale_factor_;
};

class KILN_API PixelUnshuffle : public Layer {
 public:
  explicit PixelUnshuffle(std::int64_t downscale_factor);

  Tensor forward(const Tensor& input) const override;
  std::string extra_repr() const override;

 private:
  std::int64_t downscale_factor_;
};

class KILN_API ChannelShuffle : public Layer {
 public:
  explicit ChannelShuffle(std::int64_t groups);

  Tensor forward(const Tensor& input) const override;
  std::string extra_repr() const override;

 private:
  std::int64_t groups_;
};

/// `Upsample({.scale_factor = {2}, .mode = "bilinear"})`.
class KILN_API Upsample : public Layer {
 public:
  using Options = InterpolateOptions;

  explicit Upsample(const Options& options);

  Tensor forward(const Tensor& input) const override;
  std::string extra_repr() const override;

 private:
  Options options_;
};

class KILN_API Unfold : public Layer {
 public:
  using Options = UnfoldOptions;

  explicit Unfold(const Dims& kernel_size, const Options& options = {});
  explicit Unfold(const std::int64_t (&size)[1]) : Unfold(size[0]) {}

  Tensor forward(const Tensor& input) const override;
  std::string extra_repr() const override;

 private:
  Dims kernel_size_;
  Options options_;
};

class KILN_API Fold : public Layer {
 public:
  using Options = FoldOptions;

  Fold(const Dims& output_size, const Dims& kernel_size, const Options& options = {});

  Tensor forward(const Tensor& input) const override;
  std::string extra_repr() const override;

 private:
  Dims output_size_;
  Dims kernel_size_;
  Options options_;
};

}  // namespace kiln::nn
