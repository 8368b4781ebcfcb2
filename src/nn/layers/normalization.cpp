#include "kiln/layers/normalization.h"

#include "kiln/batch_norm.h"
#include "kiln/creation.h"
#include "kiln/functional.h"
#include "kiln/indexing.h"
#include "kiln/normalization.h"
#include "kiln/pooling.h"
#include "nn/layers/shared.h"
#include "ops/nn/checks.h"

namespace kiln::nn {
namespace {

const Dims& checked_normalized_shape(OpName op, const Dims& shape) {
  if (shape.empty()) fail(op, "normalized_shape must have at least one dimension, got {}", shape);
  for (const std::int64_t size : shape) checked_size(op, "normalized_shape", size);
  return shape;
}

}  // namespace

[[gnu::cold]] detail::RunningNorm::RunningNorm(const char* name, int axes, std::int64_t num_features,
                                               const Options& options)
    : weight(register_parameter("weight",
                                ones_if(options.affine, checked_size(name, "num_features", num_features)))),
      bias(register_parameter("bias", zeros_if(options.affine && options.bias, num_features))),
      running_mean(register_buffer("running_mean", {})),
      running_var(register_buffer("running_var", {})),
      num_batches_tracked(register_buffer("num_batches_tracked", {})),
      name_(name),
      axes_(axes),
      num_features_(num_features),
      options_(options) {
  if (!options.track_running_stats) return;
  running_mean = zeros(num_features);
  running_var = ones(num_features);
  num_batches_tracked = zeros({}, {.dtype = int64});
}

[[gnu::cold]] std::string detail::RunningNorm::extra_repr() const {
  return fmt::format("{}, eps={}, momentum={}, affine={}, bias={}, track_running_stats={}{}", num_features_,
                     python_float(options_.eps), python_float(options_.momentum),
                     python_bool(options_.affine), python_bool(bias.defined()),
                     python_bool(options_.track_running_stats), options_.relu ? ", relu=True" : "");
}

Tensor BatchNormNd::forward(const Tensor& input) const { return forward(input, Tensor()); }

Tensor BatchNormNd::forward(const Tensor& input, const Tensor& residual) const {
  const Dims& shape = impl(input, name_).shape;
  const bool has_rank = shape.size() == axes_ + 2 || (axes_ == 1 && shape.size() == 2);
  if (!has_rank || shape[1] != num_features_) {
    fail(name_, "expected an input of shape [N, {}, {}]{}, got {}", num_features_, ops::axis_names(axes_),
         axes_ == 1 ? ", where L may be left out" : "", shape);
  }
  const bool has_statistics = running_mean.defined();
  return batch_norm(input, running_mean, running_var, weight, bias,
                    {.training = is_training() || !has_statistics,
                     .momentum = has_statistics ? options().momentum : 0.0,
                     .eps = options().eps,
                     .residual = residual,
                     .relu = options().relu,
                     .num_batches_tracked = is_training() ? num_batches_tracked : Tensor()});
}

[[gnu::cold]] InstanceNormNd::InstanceNormNd(const char* name, int axes, std::int64_t num_features,
                                             const Options& options)
    : RunningNorm(
          name, axes, num_features,
          {options.eps, options.momentum, options.affine, options.track_running_stats, false, options.bias}) {
}

Tensor InstanceNormNd::forward(const Tensor& input) const {
  const Dims& shape = impl(input, name_).shape;
  const bool is_batched = shape.size() == axes_ + 2;
  // Without any state, the number of features is of no use, and PyTorch takes any.
  const bool has_state = weight.defined() || running_mean.defined();
  if ((!is_batched && shape.size() != axes_ + 1) ||
      (has_state && shape[is_batched ? 1 : 0] != num_features_)) {
    fail(name_, "expected an input of shape [N, {}, {}], where N may be left out, got {}", num_features_,
         ops::axis_names(axes_), shape);
  }
  const Tensor output =
      instance_norm(is_batched ? input : input.unsqueeze(0), running_mean, running_var, weight, bias,
                    {.use_input_stats = is_training() || !running_mean.defined(),
                     .momentum = options().momentum.value_or(0),
                     .eps = options().eps});
  return is_batched ? output : output.squeeze(0);
}

[[gnu::cold]] GroupNorm::GroupNorm(std::int64_t num_groups, std::int64_t num_channels, const Options& options)
    : weight(register_parameter(
          "weight", ones_if(options.affine, checked_size("GroupNorm", "num_channels", num_channels)))),
      bias(register_parameter("bias", zeros_if(options.affine && options.bias, num_channels))),
      num_groups_(num_groups),
      num_channels_(num_channels),
      eps_(options.eps) {
  if (num_groups < 1 || num_channels % num_groups != 0)
    fail("GroupNorm", "num_groups must be positive and divide num_channels, got {} and {}", num_groups,
         num_channels);
}

Tensor GroupNorm::forward(const Tensor& input) const {
  return group_norm(input, num_groups_, weight, bias, eps_);
}

[[gnu::cold]] std::string GroupNorm::extra_repr() const {
  return fmt::format("{}, {}, eps={}, affine={}, bias={}", num_groups_, num_channels_, python_float(eps_),
                     python_bool(weight.defined()), python_bool(bias.defined()));
}

[[gnu::cold]] LayerNorm::LayerNorm(const Dims& normalized_shape, const Options& options)
    : weight(register_parameter("weight", ones_if(options.elementwise_affine,
                                                  checked_normalized_shape("LayerNorm", normalized_shape)))),
      bias(
          register_parameter("bias", zeros_if(options.elementwise_affine && options.bias, normalized_shape))),
      normalized_shape_(normalized_shape),
      eps_(options.eps) {}

Tensor LayerNorm::forward(const Tensor& input) const {
  return layer_norm(input, normalized_shape_, weight, bias, eps_);
}

[[gnu::cold]] std::string LayerNorm::extra_repr() const {
  return fmt::format("{}, eps={}, elementwise_affine={}, bias={}", python_tuple(normalized_shape_),
                     python_float(eps_), python_bool(weight.defined()), python_bool(bias.defined()));
}

[[gnu::cold]] RMSNorm::RMSNorm(const Dims& normalized_shape, const Options& options)
    : weight(register_parameter("weight", ones_if(options.elementwise_affine,
                                                  checked_normalized_shape("RMSNorm", normalized_shape)))),
      normalized_shape_(normalized_shape),
      eps_(options.eps) {}

Tensor RMSNorm::forward(const Tensor& input) const {
  return rms_norm(input, normalized_shape_, weight, eps_);
}

[[gnu::cold]] std::string RMSNorm::extra_repr() const {
  return fmt::format("{}, eps={}, elementwise_affine={}", python_tuple(normalized_shape_), python_float(eps_),
                     python_bool(weight.defined()));
}

[[gnu::cold]] LocalResponseNorm::LocalResponseNorm(std::int64_t size, const Options& options)
    : size_(checked_positive("LocalResponseNorm", "size", size)), options_(options) {}

Tensor LocalResponseNorm::forward(const Tensor& input) const {
  const Dims& shape = ops::float_tensor("LocalResponseNorm", input).shape;
  if (shape.size() < 3) fail("LocalResponseNorm", "expected an input of shape [N, C, L, ...], got {}", shape);
  if (input.numel() == 0) return input;
  // The channels are the height of one image for each sample.
  const Tensor squares = pad(input.square().flatten(2).unsqueeze(1), {0, 0, size_ / 2, (size_ - 1) / 2});
  const Tensor means = avg_pool2d(squares, {size_, 1}, {.stride = 1}).reshape(shape);
  return input.div(means.mul(options_.alpha).add(options_.k).pow(options_.beta));
}

[[gnu::cold]] std::string LocalResponseNorm::extra_repr() const {
  return fmt::format("{}, alpha={}, beta={}, k={}", size_, python_float(options_.alpha),
                     python_float(options_.beta), python_float(options_.k));
}

}  // namespace kiln::nn
