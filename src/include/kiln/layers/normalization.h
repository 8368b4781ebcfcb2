#pragma once

// Normalisations as layers.

#include <cstdint>
#include <optional>
#include <string>

#include "kiln/module.h"

namespace kiln::nn {
namespace detail {

/// The state of a batch norm or an instance norm.
class KILN_API RunningNorm : public Layer {
 public:
  struct Options {
    double eps = 1e-5;
    /// The batch's share of the new running statistics. Without one, all batches count equally.
    std::optional<double> momentum = 0.1;
    bool affine = true;
    bool track_running_stats = true;
    /// Ends with ReLU in the same pass over memory. The state is the same with and without it.
    bool relu = false;
    /// Whether `affine` shifts as well as scales.
    bool bias = true;
  };

  std::string extra_repr() const override;
  const Options& options() const { return options_; }

  Tensor& weight;
  Tensor& bias;
  Tensor& running_mean;
  Tensor& running_var;
  Tensor& num_batches_tracked;

 protected:
  RunningNorm(const char* name, int axes, std::int64_t num_features, const Options& options);

  const char* name_;
  int axes_;
  std::int64_t num_features_;

 private:
  Options options_;
};

}  // namespace detail

class KILN_API BatchNormNd : public detail::RunningNorm {
 public:
  Tensor forward(const Tensor& input) const override;
  /// Adds `residual` to the normalised input, before the ReLU and in the same pass.
  Tensor forward(const Tensor& input, const Tensor& residual) const;
  Tensor operator()(const Tensor& input, const Tensor& residual) const { return forward(input, residual); }
  using Layer::operator();

 protected:
  using RunningNorm::RunningNorm;
};

/// Takes [N, C] as well as [N, C, L].
class KILN_API BatchNorm1d : public BatchNormNd {
 public:
  explicit BatchNorm1d(std::int64_t num_features) : BatchNorm1d(num_features, {}) {}
  BatchNorm1d(std::int64_t num_features, const Options& options)
      : BatchNormNd("BatchNorm1d", 1, num_features, options) {}
};

class KILN_API BatchNorm2d : public BatchNormNd {
 public:
  explicit BatchNorm2d(std::int64_t num_features) : BatchNorm2d(num_features, {}) {}
  BatchNorm2d(std::int64_t num_features, const Options& options)
      : BatchNormNd("BatchNorm2d", 2, num_features, options) {}
};

class KILN_API BatchNorm3d : public BatchNormNd {
 public:
  explicit BatchNorm3d(std::int64_t num_features) : BatchNorm3d(num_features, {}) {}
  BatchNorm3d(std::int64_t num_features, const Options& options)
      : BatchNormNd("BatchNorm3d", 3, num_features, options) {}
};

/// An input's N may be left out.
class KILN_API InstanceNormNd : public detail::RunningNorm {
 public:
  struct Options {
    double eps = 1e-5;
    /// Without one, the running statistics stay as they are.
    std::optional<double> momentum = 0.1;
    bool affine = false;
    bool track_running_stats = false;
    bool bias = true;
  };

  Tensor forward(const Tensor& input) const override;

 protected:
  InstanceNormNd(const char* name, int axes, std::int64_t num_features, const Options& options);
};

class KILN_API InstanceNorm1d : public InstanceNormNd {
 public:
  explicit InstanceNorm1d(std::int64_t num_features, const Options& options = {})
      : InstanceNormNd("InstanceNorm1d", 1, num_features, options) {}
};

class KILN_API InstanceNorm2d : public InstanceNormNd {
 public:
  explicit InstanceNorm2d(std::int64_t num_features, const Options& options = {})
      : InstanceNormNd("InstanceNorm2d", 2, num_features, options) {}
};

class KILN_API InstanceNorm3d : public InstanceNormNd {
 public:
  explicit InstanceNorm3d(std::int64_t num_features, const Options& options = {})
      : InstanceNormNd("InstanceNorm3d", 3, num_features, options) {}
};

class KILN_API GroupNorm : public Layer {
 public:
  struct Options {
    double eps = 1e-5;
    bool affine = true;
    bool bias = true;
  };

  GroupNorm(std::int64_t num_groups, std::int64_t num_channels) : GroupNorm(num_groups, num_channels, {}) {}
  GroupNorm(std::int64_t num_groups, std::int64_t num_channels, const Options& options);

  Tensor forward(const Tensor& input) const override;
  std::string extra_repr() const override;

  Tensor& weight;
  Tensor& bias;

 private:
  std::int64_t num_groups_;
  std::int64_t num_channels_;
  double eps_;
};

class KILN_API LayerNorm : public Layer {
 public:
  struct Options {
    double eps = 1e-5;
    bool elementwise_affine = true;
    bool bias = true;
  };

  explicit LayerNorm(const Dims& normalized_shape) : LayerNorm(normalized_shape, {}) {}
  LayerNorm(const Dims& normalized_shape, const Options& options);
  /// Without it, g++ cannot tell `LayerNorm({8})` from a move of `LayerNorm{8}`. Likewise in other layers.
  explicit LayerNorm(const std::int64_t (&size)[1]) : LayerNorm(size[0]) {}

  Tensor forward(const Tensor& input) const override;
  std::string extra_repr() const override;

  Tensor& weight;
  Tensor& bias;

 private:
  Dims normalized_shape_;
  double eps_;
};

class KILN_API RMSNorm : public Layer {
 public:
  struct Options {
    /// By default, the machine epsilon of the dtype in which it computes.
    std::optional<double> eps{};
    bool elementwise_affine = true;
  };

  explicit RMSNorm(const Dims& normalized_shape) : RMSNorm(normalized_shape, {}) {}
  RMSNorm(const Dims& normalized_shape, const Options& options);
  explicit RMSNorm(const std::int64_t (&size)[1]) : RMSNorm(size[0]) {}

  Tensor forward(const Tensor& input) const override;
  std::string extra_repr() const override;

  Tensor& weight;

 private:
  Dims normalized_shape_;
  std::optional<double> eps_;
};

/// Divides by `(k + alpha * m) ** beta`, where `m` is the mean square over `size` neighbouring channels.
class KILN_API LocalResponseNorm : public Layer {
 public:
  struct Options {
    double alpha = 1e-4;
    double beta = 0.75;
    double k = 1;
  };

  explicit LocalResponseNorm(std::int64_t size) : LocalResponseNorm(size, {}) {}
  LocalResponseNorm(std::int64_t size, const Options& options);

  Tensor forward(const Tensor& input) const override;
  std::string extra_repr() const override;

 private:
  std::int64_t size_;
  Options options_;
};

}  // namespace kiln::nn
