// The layers that are not about images.

#include "nn/layers.h"

#include "kiln/indexing.h"
#include "ops/nn/checks.h"

namespace kiln::nn {
namespace {

Dims checked_shape(const Dims& shape) {
  if (shape.empty()) fail("LayerNorm", "normalized_shape must have at least one dimension, got {}", shape);
  for (const std::int64_t size : shape) checked_size("LayerNorm", "normalized_shape", size);
  return shape;
}

Dims checked_matrix(OpName op, std::string_view row_name, std::int64_t rows, std::string_view column_name,
                    std::int64_t columns) {
  return {checked_size(op, row_name, rows), checked_size(op, column_name, columns)};
}

}  // namespace

Linear::Linear(std::int64_t in_features, std::int64_t out_features, const Options& options)
    : weight(register_parameter(
          "weight", uniform_for_fan_in(
                        checked_matrix("Linear", "out_features", out_features, "in_features", in_features),
                        in_features))),
      bias(register_parameter("bias",
                              options.bias ? uniform_for_fan_in(out_features, in_features) : Tensor())) {}

Tensor Linear::forward(const Tensor& input) const { return functional::linear(input, weight, bias); }

std::string Linear::extra_repr() const {
  return fmt::format("in_features={}, out_features={}, bias={}", weight.size(1), weight.size(0),
                     python_bool(bias.defined()));
}

LayerNorm::LayerNorm(const Dims& normalized_shape, const Options& options)
    : weight(register_parameter("weight", {})),
      bias(register_parameter("bias", {})),
      normalized_shape_(checked_shape(normalized_shape)),
      eps_(options.eps) {
  if (!options.elementwise_affine) return;
  weight = ones(normalized_shape, {.requires_grad = true});
  if (options.bias) bias = zeros(normalized_shape, {.requires_grad = true});
}

Tensor LayerNorm::forward(const Tensor& input) const {
  return functional::layer_norm(input, normalized_shape_, weight, bias, eps_);
}

std::string LayerNorm::extra_repr() const {
  return fmt::format("{}, eps={}, elementwise_affine={}, bias={}", python_tuple(normalized_shape_), eps_,
                     python_bool(weight.defined()), python_bool(bias.defined()));
}

Embedding::Embedding(std::int64_t num_embeddings, std::int64_t embedding_dim, const Options& options)
    : weight(register_parameter("weight", randn(checked_matrix("Embedding", "num_embeddings", num_embeddings,
                                                               "embedding_dim", embedding_dim)))) {
  if (!options.padding_idx) return;
  const std::int64_t row = *options.padding_idx;
  if (row < -num_embeddings || row >= num_embeddings)
    fail("Embedding", "padding_idx {} is out of range for {} embeddings", row, num_embeddings);
  padding_idx_ = row < 0 ? row + num_embeddings : row;
  weight.detach()[row].zero_();
}

Tensor Embedding::forward(const Tensor& input) const {
  return functional::embedding(input, weight, padding_idx_);
}

std::string Embedding::extra_repr() const {
  const std::string sizes = fmt::format("{}, {}", weight.size(0), weight.size(1));
  return padding_idx_ ? fmt::format("{}, padding_idx={}", sizes, *padding_idx_) : sizes;
}

Dropout::Dropout(double p) : p_(p) { ops::check_fraction("Dropout", "p", p); }
Tensor Dropout::forward(const Tensor& input) const { return functional::dropout(input, p_, is_training()); }
std::string Dropout::extra_repr() const { return fmt::format("p={}", p_); }

Tensor ReLU::forward(const Tensor& input) const { return input.relu(); }

GELU::GELU(const Options& options) : approximate_(options.approximate) {
  if (approximate_ != "none" && approximate_ != "tanh")
    fail("GELU", "approximate must be 'none' or 'tanh', got '{}'", approximate_);
}

Tensor GELU::forward(const Tensor& input) const {
  return functional::gelu(input, {.approximate = approximate_});
}
std::string GELU::extra_repr() const { return fmt::format("approximate='{}'", approximate_); }

Flatten::Flatten(std::int64_t start_dim, std::int64_t end_dim) : start_dim_(start_dim), end_dim_(end_dim) {}
Tensor Flatten::forward(const Tensor& input) const { return input.flatten(start_dim_, end_dim_); }
std::string Flatten::extra_repr() const {
  return fmt::format("start_dim={}, end_dim={}", start_dim_, end_dim_);
}

Tensor Identity::forward(const Tensor& input) const { return input; }

Layer& Sequential::operator[](std::int64_t index) const {
  const auto count = static_cast<std::int64_t>(layers_.size());
  if (index < -count || index >= count)
    fail("Sequential", "index {} is out of range for {} layers", index, count);
  return *layers_[index < 0 ? index + count : index];
}

Tensor Sequential::forward(const Tensor& input) const {
  Tensor value = input;
  for (const Layer* layer : layers_) value = layer->forward(value);
  return value;
}

}  // namespace kiln::nn
