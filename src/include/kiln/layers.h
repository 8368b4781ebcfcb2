#pragma once

// The layers of `torch.nn`, with PyTorch's defaults, initial values and names for their state:
//
//     kiln::nn::Conv2d conv(3, 64, 7, {.stride = 2, .padding = 3, .bias = false});

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "kiln/convolution.h"
#include "kiln/functional.h"
#include "kiln/module.h"
#include "kiln/pooling.h"

namespace kiln::nn {

// A layer's tensors are made on the default device, in float32; `to` converts them. One that the options
// leave out is undefined.

class KILN_API Linear : public Layer {
 public:
  struct Options {
    bool bias = true;
  };

  Linear(std::int64_t in_features, std::int64_t out_features) : Linear(in_features, out_features, {}) {}
  Linear(std::int64_t in_features, std::int64_t out_features, const Options& options);

  Tensor forward(const Tensor& input) const override;
  std::string extra_repr() const override;

  Tensor& weight;
  Tensor& bias;
};

class KILN_API Conv2d : public Layer {
 public:
  struct Options {
    Dims stride = 1;
    ConvPadding padding{};
    Dims dilation = 1;
    std::int64_t groups = 1;
    bool bias = true;
  };

  Conv2d(std::int64_t in_channels, std::int64_t out_channels, const Dims& kernel_size)
      : Conv2d(in_channels, out_channels, kernel_size, {}) {}
  Conv2d(std::int64_t in_channels, std::int64_t out_channels, const Dims& kernel_size,
         const Options& options);

  Tensor forward(const Tensor& input) const override;
  std::string extra_repr() const override;
  /// What `forward` passes to `conv2d`.
  const Conv2dOptions& conv_options() const { return options_; }

  Tensor& weight;
  Tensor& bias;

 private:
  Conv2dOptions options_;
};

class KILN_API BatchNorm2d : public Layer {
 public:
  struct Options {
    double eps = 1e-5;
    /// The batch's share of the new running statistics. Without one, all batches count equally.
    std::optional<double> momentum = 0.1;
    bool affine = true;
    bool track_running_stats = true;
    /// Ends with ReLU in the same pass over memory. The state is the same with and without it.
    bool relu = false;
  };

  explicit BatchNorm2d(std::int64_t num_features) : BatchNorm2d(num_features, {}) {}
  BatchNorm2d(std::int64_t num_features, const Options& options);

  Tensor forward(const Tensor& input) const override { return forward(input, Tensor()); }
  /// Adds `residual` to the normalised input, before the ReLU and in the same pass.
  Tensor forward(const Tensor& input, const Tensor& residual) const;
  Tensor operator()(const Tensor& input, const Tensor& residual) const { return forward(input, residual); }
  using Layer::operator();
  std::string extra_repr() const override;
  const Options& options() const { return options_; }

  Tensor& weight;
  Tensor& bias;
  Tensor& running_mean;
  Tensor& running_var;
  Tensor& num_batches_tracked;

 private:
  std::int64_t num_features_;
  Options options_;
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
  /// Without it, g++ cannot tell `LayerNorm({8})` from a move of `LayerNorm{8}`. Likewise for pooling.
  explicit LayerNorm(const std::int64_t (&size)[1]) : LayerNorm(size[0]) {}

  Tensor forward(const Tensor& input) const override;
  std::string extra_repr() const override;

  Tensor& weight;
  Tensor& bias;

 private:
  Dims normalized_shape_;
  double eps_;
};

class KILN_API Embedding : public Layer {
 public:
  struct Options {
    /// This row starts as zeros and gets no gradient.
    std::optional<std::int64_t> padding_idx{};
  };

  Embedding(std::int64_t num_embeddings, std::int64_t embedding_dim)
      : Embedding(num_embeddings, embedding_dim, {}) {}
  Embedding(std::int64_t num_embeddings, std::int64_t embedding_dim, const Options& options);

  Tensor forward(const Tensor& input) const override;
  std::string extra_repr() const override;

  Tensor& weight;

 private:
  std::optional<std::int64_t> padding_idx_;
};

/// Does nothing in eval mode.
class KILN_API Dropout : public Layer {
 public:
  explicit Dropout(double p = 0.5);

  Tensor forward(const Tensor& input) const override;
  std::string extra_repr() const override;

 private:
  double p_;
};

class KILN_API MaxPool2d : public Layer {
 public:
  using Options = MaxPool2dOptions;

  explicit MaxPool2d(const Dims& kernel_size, const Options& options = {});
  explicit MaxPool2d(const std::int64_t (&size)[1]) : MaxPool2d(size[0]) {}

  Tensor forward(const Tensor& input) const override;
  std::string extra_repr() const override;

 private:
  Dims kernel_size_;
  Options options_;
};

class KILN_API AvgPool2d : public Layer {
 public:
  using Options = AvgPool2dOptions;

  explicit AvgPool2d(const Dims& kernel_size, const Options& options = {});
  explicit AvgPool2d(const std::int64_t (&size)[1]) : AvgPool2d(size[0]) {}

  Tensor forward(const Tensor& input) const override;
  std::string extra_repr() const override;

 private:
  Dims kernel_size_;
  Options options_;
};

class KILN_API AdaptiveAvgPool2d : public Layer {
 public:
  explicit AdaptiveAvgPool2d(const Dims& output_size);
  explicit AdaptiveAvgPool2d(const std::int64_t (&size)[1]) : AdaptiveAvgPool2d(size[0]) {}

  Tensor forward(const Tensor& input) const override;
  std::string extra_repr() const override;

 private:
  Dims output_size_;
};

class KILN_API ReLU : public Layer {
 public:
  Tensor forward(const Tensor& input) const override;
};

class KILN_API GELU : public Layer {
 public:
  using Options = GeluOptions;

  explicit GELU(const Options& options = {});

  Tensor forward(const Tensor& input) const override;
  std::string extra_repr() const override;

 private:
  std::string approximate_;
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

class KILN_API Identity : public Layer {
 public:
  Tensor forward(const Tensor& input) const override;
};

/// Applies its layers in order, and names them "0", "1" and so on. Without any it returns its input.
class KILN_API Sequential : public Layer {
 public:
  template <std::derived_from<Layer>... Layers>
  explicit Sequential(Layers... layers) {
    (append(std::move(layers)), ...);
  }
  Sequential(Sequential&&) noexcept = default;

  /// Takes a layer, or a `std::unique_ptr` to one, and returns a reference to it.
  template <class Child>
  auto& append(Child layer) {
    return append(std::to_string(size()), std::move(layer));
  }
  template <class Child>
  auto& append(const std::string& name, Child layer) {
    if (size() == layers_.capacity()) layers_.reserve(2 * size() + 1);
    auto& added = register_module(name, std::move(layer));
    layers_.push_back(&added);
    return added;
  }

  std::size_t size() const { return layers_.size(); }
  bool empty() const { return layers_.empty(); }
  /// A negative index counts from the end.
  Layer& operator[](std::int64_t index) const;

  Tensor forward(const Tensor& input) const override;

 private:
  /// A child that was only registered would have no place in the order.
  using Module::register_module;

  std::vector<Layer*> layers_;
};

}  // namespace kiln::nn
