// batch_norm, whose formulas are in templates/batch_norm.h.

#include "kiln/batch_norm.h"

#include "autograd/history.h"
#include "core/promotion.h"
#include "launch/batch_norm.h"
#include "ops/autocast/autocast.h"
#include "ops/nn/checks.h"
#include "ops/nn/normalization.h"
#include "ops/nn/restride.h"

namespace kiln {
namespace {

constexpr OpName batch_norm_op = "batch_norm";

template <bool is_backward>
constexpr launch::Definition batch_norm_definition{
    .name = batch_norm_op,
    .build = [](launch::RecipeBuilder& builder,
                const void*) { launch::build_batch_norm(builder, is_backward); },
    .is_backward = is_backward};

const launch::Registration batch_norm_registration{&batch_norm_definition<false>,
                                                   &batch_norm_definition<true>};

/// Contiguous, or with the channels last where a 4-D or 5-D input has them there.
Dims result_strides(const TensorImpl& input) {
  const bool is_last =
      !is_contiguous(input.shape, input.strides) &&
      (ops::has_channels_last(input) ||
       (input.rank() == 4 && ops::has_strides(input, ops::channel_strides(input.shape, true))));
  return ops::channel_strides(input.shape, is_last);
}

void check_norm_device(std::string_view name, const TensorImpl& tensor, const TensorImpl& input) {
  if (tensor.device != input.device)
    fail(batch_norm_op, "{} must be on the input's device {}, got {}", name, input.device, tensor.device);
}

void check_norm_options(const BatchNormOptions& options, const TensorImpl& input, bool has_statistics) {
  if (options.training && input.numel != 0 && input.numel == input.shape[1])
    fail(batch_norm_op, "training needs more than one value for each channel, got an input of shape {}",
         input.shape);
  if (!(options.training ? options.eps > 0 : options.eps >= 0))
    fail(batch_norm_op, "eps must be positive, or else 0 when not training, got {}", options.eps);
  if (options.residual.defined()) {
    const TensorImpl& residual = impl(options.residual);
    if (residual.shape != input.shape || residual.dtype != input.dtype) {
      fail(batch_norm_op, "the residual must have the input's shape {} and dtype {}, got {} and {}",
           input.shape, input.dtype, residual.shape, residual.dtype);
    }
    check_norm_device("the residual", residual, input);
  }
  if (options.num_batches_tracked.defined()) {
    const TensorImpl& batches = impl(options.num_batches_tracked);
    if (batches.numel != 1 || batches.dtype != int64)
      fail(batch_norm_op, "num_batches_tracked must be one int64, got shape {} and dtype {}", batches.shape,
           batches.dtype);
    check_norm_device("num_batches_tracked", batches, input);
  } else if (options.training && has_statistics && !options.momentum) {
    fail(batch_norm_op, "running statistics without a momentum need num_batches_tracked");
  }
}

/// Counts the writes that training makes, and tells the kernel of the counter.
void prepare_updates(launch::NormOperands& operands, const Tensor& input, const BatchNormOptions& options) {
  using ops::Write;
  const NoGradGuard no_grad;
  if (operands.running_mean.defined()) {
    const Tensor* read[] = {&input, &options.residual, &operands.weight, &operands.bias,
                            &operands.running_var};
    const Write mean(batch_norm_op, operands.running_mean, read, Write::Pattern::scattered);
    const Write variance(batch_norm_op, operands.running_var, std::span(read, 4), Write::Pattern::scattered);
  }
  operands.batches = options.num_batches_tracked;
  if (!operands.batches.defined()) return;
  // Where every channel reads the count, none may raise it.
  if (!options.momentum || input.size(1) == 0) {
    operands.batches.add_(1);
  } else {
    const Write batches(batch_norm_op, operands.batches);
  }
}

/// Its inputs are the input, the weight, the bias and the residual.
struct BatchNormDerivative {
  bool training;
  bool relu;
  DType parameter_dtypes[2];

  ops::Gradients operator()(const ops::Backward& backward) const {
    launch::NormOperands operands{.input = backward.saved(0),
                                  .saved = backward.saved(1),
                                  .other = backward.saved(2),
                                  .training = training,
                                  .relu = relu};
    const TensorImpl& input = impl(operands.input);
    const Dims strides = result_strides(input);
    operands.grad = ops::restrided(std::move(backward.grads[0]), strides);
    // Writing over a gradient that nothing else can see saves a tensor, and a third of the traffic.
    bool is_spare = is_sole_owner(operands.grad);
    const auto destination = [&] {
      return std::exchange(is_spare, false)
                 ? operands.grad
                 : allocate_strided(input.shape, strides, input.dtype, input.device);
    };
    Tensor of_residual;
    if (operands.other.defined()) {
      of_residual = operands.masked = destination();
    } else if (backward.needs(3)) {
      of_residual = operands.grad;
      is_spare = false;
    }
    if (backward.needs(0)) operands.output = destination();
    if (backward.needs(1))
      operands.weight = allocate(batch_norm_op, input.shape[1], parameter_dtypes[0], input.device);
    if (backward.needs(2))
      operands.bias = allocate(batch_norm_op, input.shape[1], parameter_dtypes[1], input.device);
    launch::run_batch_norm(batch_norm_definition<true>, operands);
    return {operands.output, operands.weight, operands.bias, of_residual};
  }
};

}  // namespace

Tensor ops::batch_norm(const Tensor& input, const Tensor& running_mean, const Tensor& running_var,
                       const Tensor& weight, const Tensor& bias, const BatchNormOptions& options,
                       Statistics* statistics) {
  const TensorImpl& self = ops::float_tensor(batch_norm_op, input);
  // As in PyTorch, an empty list stands for no samples of any number of channels.
  if (self.rank() == 1 && self.numel == 0) return input.clone();
  if (self.rank() < 2) fail(batch_norm_op, "expected an input of shape [N, C, ...], got {}", self.shape);
  check_running(batch_norm_op, running_mean, running_var, self, !options.training);
  check_parameter(batch_norm_op, "weight", weight, self.shape[1], self);
  check_parameter(batch_norm_op, "bias", bias, self.shape[1], self);
  check_norm_options(options, self, running_mean.defined());

  const Dims strides = result_strides(self);
  const Tensor& residual = options.residual;
  launch::NormOperands operands{
      .input = ops::restrided(input, strides),
      .output = allocate_strided(self.shape, strides, self.dtype, self.device),
      .saved = allocate(batch_norm_op, {5, self.shape[1]}, compute_dtype(self.dtype), self.device),
      .other = residual.defined() ? ops::restrided(residual, strides) : residual,
      .weight = weight,
      .bias = bias,
      .training = options.training,
      .relu = options.relu,
      .running_mean = running_mean,
      .running_var = running_var,
      .momentum = options.momentum,
      .eps = options.eps};
  if (options.training) prepare_updates(operands, input, options);
  launch::run_batch_norm(batch_norm_definition<false>, operands);
  // The caller may write to these, so they are not the rows that backward reads.
  if (statistics != nullptr) *statistics = {operands.saved[0].clone(), operands.saved[3].clone()};

  if (ops::tracks(input, weight, bias, residual)) {
    const auto dtype_of = [&](const Tensor& parameter) {
      return parameter.defined() ? parameter.dtype() : self.dtype;
    };
    // Without a residual, backward finds ReLU's mask from the input, which it reads anyway.
    const Tensor signs = options.relu && residual.defined() ? operands.output : Tensor();
    ops::record(batch_norm_op, {input, weight, bias, residual}, {operands.output},
                {operands.input, operands.saved, signs},
                BatchNormDerivative{options.training, options.relu, {dtype_of(weight), dtype_of(bias)}});
  }
  return std::move(operands.output);
}

Tensor nn::functional::batch_norm(const Tensor& input, const Tensor& running_mean, const Tensor& running_var,
                                  const Tensor& weight, const Tensor& bias, const BatchNormOptions& options) {
  const ops::Autocast cast("batch_norm.residual", input, options.residual);
  if (!cast.dtype(options.residual))
    return ops::batch_norm(cast(input), running_mean, running_var, weight, bias, options, nullptr);
  BatchNormOptions with_cast = options;
  with_cast.residual = cast(options.residual);
  return ops::batch_norm(cast(input), running_mean, running_var, weight, bias, with_cast, nullptr);
}

}  // namespace kiln
