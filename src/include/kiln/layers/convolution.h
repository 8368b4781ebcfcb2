#pragma once

// Convolutions as layers. A size is one number or one for each axis, and an input's N may be left out.

#include <cstdint>
#include <string>
#include <string_view>

#include "kiln/convolution.h"
#include "kiln/module.h"

namespace kiln::nn {

class KILN_API ConvNd : public Layer {
 public:
  struct Options {
    Dims stride = 1;
    ConvPadding padding{};
    Dims dilation = 1;
    std::int64_t groups = 1;
    bool bias = true;
    /// "zeros", "reflect", "replicate" or "circular".
    std::string_view padding_mode = "zeros";
  };

  Tensor forward(const Tensor& input) const override;
  std::string extra_repr() const override;
  /// What `forward` passes to the convolution. With a `padding_mode` it has padded the input by then, so the
  /// padding here is 0.
  const Conv2dOptions& conv_options() const { return options_; }

  Tensor& weight;
  Tensor& bias;

 protected:
  ConvNd(const char* name, int axes, std::int64_t in_channels, std::int64_t out_channels,
         const Dims& kernel_size, const Options& options);

 private:
  Conv2dOptions options_;
  ConvPadding padding_;
  std::string_view padding_mode_;
};

class KILN_API Conv1d : public ConvNd {
 public:
  Conv1d(std::int64_t in_channels, std::int64_t out_channels, const Dims& kernel_size,
         const Options& options = {})
      : ConvNd("Conv1d", 1, in_channels, out_channels, kernel_size, options) {}
};

class KILN_API Conv2d : public ConvNd {
 public:
  Conv2d(std::int64_t in_channels, std::int64_t out_channels, const Dims& kernel_size,
         const Options& options = {})
      : ConvNd("Conv2d", 2, in_channels, out_channels, kernel_size, options) {}
};

class KILN_API Conv3d : public ConvNd {
 public:
  Conv3d(std::int64_t in_channels, std::int64_t out_channels, const Dims& kernel_size,
         const Options& options = {})
      : ConvNd("Conv3d", 3, in_channels, out_channels, kernel_size, options) {}
};

class KILN_API ConvTransposeNd : public Layer {
 public:
  struct Options {
    Dims stride = 1;
    Dims padding = 0;
    Dims output_padding = 0;
    std::int64_t groups = 1;
    bool bias = true;
    Dims dilation = 1;
  };

  Tensor forward(const Tensor& input) const override;
  /// Chooses the `output_padding` that gives this size, which may be a whole shape.
  Tensor forward(const Tensor& input, const Dims& output_size) const;
  Tensor operator()(const Tensor& input, const Dims& output_size) const {
    return forward(input, output_size);
  }
  using Layer::operator();
  std::string extra_repr() const override;

  Tensor& weight;
  Tensor& bias;

 protected:
  ConvTransposeNd(const char* name, int axes, std::int64_t in_channels, std::int64_t out_channels,
                  const Dims& kernel_size, const Options& options);

 private:
  const char* name_;
  ConvTransposeOptions options_;
};

class KILN_API ConvTranspose1d : public ConvTransposeNd {
 public:
  ConvTranspose1d(std::int64_t in_channels, std::int64_t out_channels, const Dims& kernel_size,
                  const Options& options = {})
      : ConvTransposeNd("ConvTranspose1d", 1, in_channels, out_channels, kernel_size, options) {}
};

class KILN_API ConvTranspose2d : public ConvTransposeNd {
 public:
  ConvTranspose2d(std::int64_t in_channels, std::int64_t out_channels, const Dims& kernel_size,
                  const Options& options = {})
      : ConvTransposeNd("ConvTranspose2d", 2, in_channels, out_channels, kernel_size, options) {}
};

class KILN_API ConvTranspose3d : public ConvTransposeNd {
 public:
  ConvTranspose3d(std::int64_t in_channels, std::int64_t out_channels, const Dims& kernel_size,
                  const Options& options = {})
      : ConvTransposeNd("ConvTranspose3d", 3, in_channels, out_channels, kernel_size, options) {}
};

}  // namespace kiln::nn
