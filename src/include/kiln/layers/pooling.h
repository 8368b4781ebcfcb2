#pragma once

// Pooling as layers. A size is one number or one for each axis, and an input's N may be left out.

#include <cstdint>
#include <string>

#include "kiln/module.h"
#include "kiln/pooling.h"

namespace kiln::nn {

class KILN_API MaxPoolNd : public Layer {
 public:
  using Options = MaxPool2dOptions;

  Tensor forward(const Tensor& input) const override;
  std::string extra_repr() const override;
  /// Python's `return_indices=True`.
  ValuesIndices forward_with_indices(const Tensor& input) const;

 protected:
  MaxPoolNd(const char* name, int axes, const Dims& kernel_size, const Options& options);

 private:
  int axes_;
  Dims kernel_size_;
  Options options_;
};

class KILN_API MaxPool1d : public MaxPoolNd {
 public:
  explicit MaxPool1d(const Dims& kernel_size, const Options& options = {})
      : MaxPoolNd("MaxPool1d", 1, kernel_size, options) {}
  explicit MaxPool1d(const std::int64_t (&size)[1]) : MaxPool1d(size[0]) {}
};

class KILN_API MaxPool2d : public MaxPoolNd {
 public:
  explicit MaxPool2d(const Dims& kernel_size, const Options& options = {})
      : MaxPoolNd("MaxPool2d", 2, kernel_size, options) {}
  explicit MaxPool2d(const std::int64_t (&size)[1]) : MaxPool2d(size[0]) {}
};

class KILN_API MaxPool3d : public MaxPoolNd {
 public:
  explicit MaxPool3d(const Dims& kernel_size, const Options& options = {})
      : MaxPoolNd("MaxPool3d", 3, kernel_size, options) {}
  explicit MaxPool3d(const std::int64_t (&size)[1]) : MaxPool3d(size[0]) {}
};

class KILN_API AvgPoolNd : public Layer {
 public:
  using Options = AvgPool2dOptions;

  Tensor forward(const Tensor& input) const override;
  std::string extra_repr() const override;

 protected:
  AvgPoolNd(const char* name, int axes, const Dims& kernel_size, const Options& options);

 private:
  int axes_;
  Dims kernel_size_;
  Options options_;
};

class KILN_API AvgPool1d : public AvgPoolNd {
 public:
  explicit AvgPool1d(const Dims& kernel_size, const Options& options = {})
      : AvgPoolNd("AvgPool1d", 1, kernel_size, options) {}
  explicit AvgPool1d(const std::int64_t (&size)[1]) : AvgPool1d(size[0]) {}
};

class KILN_API AvgPool2d : public AvgPoolNd {
 public:
  explicit AvgPool2d(const Dims& kernel_size, const Options& options = {})
      : AvgPoolNd("AvgPool2d", 2, kernel_size, options) {}
  explicit AvgPool2d(const std::int64_t (&size)[1]) : AvgPool2d(size[0]) {}
};

class KILN_API AvgPool3d : public AvgPoolNd {
 public:
  explicit AvgPool3d(const Dims& kernel_size, const Options& options = {})
      : AvgPoolNd("AvgPool3d", 3, kernel_size, options) {}
  explicit AvgPool3d(const std::int64_t (&size)[1]) : AvgPool3d(size[0]) {}
};

class KILN_API AdaptiveAvgPoolNd : public Layer {
 public:
  Tensor forward(const Tensor& input) const override;
  std::string extra_repr() const override;

 protected:
  AdaptiveAvgPoolNd(const char* name, int axes, const Dims& output_size);

 private:
  int axes_;
  Dims output_size_;
};

class KILN_API AdaptiveAvgPool1d : public AdaptiveAvgPoolNd {
 public:
  explicit AdaptiveAvgPool1d(const Dims& output_size)
      : AdaptiveAvgPoolNd("AdaptiveAvgPool1d", 1, output_size) {}
  explicit AdaptiveAvgPool1d(const std::int64_t (&size)[1]) : AdaptiveAvgPool1d(size[0]) {}
};

class KILN_API AdaptiveAvgPool2d : public AdaptiveAvgPoolNd {
 public:
  explicit AdaptiveAvgPool2d(const Dims& output_size)
      : AdaptiveAvgPoolNd("AdaptiveAvgPool2d", 2, output_size) {}
  explicit AdaptiveAvgPool2d(const std::int64_t (&size)[1]) : AdaptiveAvgPool2d(size[0]) {}
};

class KILN_API AdaptiveAvgPool3d : public AdaptiveAvgPoolNd {
 public:
  explicit AdaptiveAvgPool3d(const Dims& output_size)
      : AdaptiveAvgPoolNd("AdaptiveAvgPool3d", 3, output_size) {}
  explicit AdaptiveAvgPool3d(const std::int64_t (&size)[1]) : AdaptiveAvgPool3d(size[0]) {}
};

class KILN_API AdaptiveMaxPoolNd : public Layer {
 public:
  Tensor forward(const Tensor& input) const override;
  std::string extra_repr() const override;
  /// Python's `return_indices=True`.
  ValuesIndices forward_with_indices(const Tensor& input) const;

 protected:
  AdaptiveMaxPoolNd(const char* name, int axes, const Dims& output_size);

 private:
  int axes_;
  Dims output_size_;
};

class KILN_API AdaptiveMaxPool1d : public AdaptiveMaxPoolNd {
 public:
  explicit AdaptiveMaxPool1d(const Dims& output_size)
      : AdaptiveMaxPoolNd("AdaptiveMaxPool1d", 1, output_size) {}
  explicit AdaptiveMaxPool1d(const std::int64_t (&size)[1]) : AdaptiveMaxPool1d(size[0]) {}
};

class KILN_API AdaptiveMaxPool2d : public AdaptiveMaxPoolNd {
 public:
  explicit AdaptiveMaxPool2d(const Dims& output_size)
      : AdaptiveMaxPoolNd("AdaptiveMaxPool2d", 2, output_size) {}
  explicit AdaptiveMaxPool2d(const std::int64_t (&size)[1]) : AdaptiveMaxPool2d(size[0]) {}
};

class KILN_API AdaptiveMaxPool3d : public AdaptiveMaxPoolNd {
 public:
  explicit AdaptiveMaxPool3d(const Dims& output_size)
      : AdaptiveMaxPoolNd("AdaptiveMaxPool3d", 3, output_size) {}
  explicit AdaptiveMaxPool3d(const std::int64_t (&size)[1]) : AdaptiveMaxPool3d(size[0]) {}
};

/// The root of order `norm_type` of each window's sum of such powers.
class KILN_API LPPoolNd : public Layer {
 public:
  struct Options {
    /// By default, the kernel's size.
    Dims stride{};
    bool ceil_mode = false;
  };

  Tensor forward(const Tensor& input) const override;
  std::string extra_repr() const override;

 protected:
  LPPoolNd(const char* name, int axes, Scalar norm_type, const Dims& kernel_size, const Options& options);

 private:
  int axes_;
  Scalar norm_type_;
  Dims kernel_size_;
  Options options_;
};

class KILN_API LPPool1d : public LPPoolNd {
 public:
  LPPool1d(Scalar norm_type, const Dims& kernel_size, const Options& options = {})
      : LPPoolNd("LPPool1d", 1, norm_type, kernel_size, options) {}
};

class KILN_API LPPool2d : public LPPoolNd {
 public:
  LPPool2d(Scalar norm_type, const Dims& kernel_size, const Options& options = {})
      : LPPoolNd("LPPool2d", 2, norm_type, kernel_size, options) {}
};

class KILN_API LPPool3d : public LPPoolNd {
 public:
  LPPool3d(Scalar norm_type, const Dims& kernel_size, const Options& options = {})
      : LPPoolNd("LPPool3d", 3, norm_type, kernel_size, options) {}
};

}  // namespace kiln::nn
