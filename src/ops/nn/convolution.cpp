// Convolutions and transposed ones: their checks and their derivative.

#include "kiln/convolution.h"

#include "kiln/indexing.h"
#include "ops/autocast/autocast.h"
#include "ops/matmul/product.h"
#include "ops/nn/checks.h"
#include "ops/nn/convolution_passes.h"
#include "ops/nn/restride.h"

namespace kiln {
namespace {

using backend::ConvolutionPass;
using ops::ConvolutionPasses;

/// One of the six functions.
struct ConvolutionKind {
  OpName op;
  int rank;
  bool is_transposed = false;
};

void check_convolved(const ConvolutionKind& kind, const TensorImpl& input, const TensorImpl& weight,
                     const TensorImpl* bias, std::int64_t groups) {
  const auto [op, rank, is_transposed] = kind;
  if (input.rank() != rank + 1 && input.rank() != rank + 2)
    fail(op, "expected an input of shape [N, C, {0}] or [C, {0}], got {1}", ops::axis_names(rank),
         input.shape);
  if (weight.rank() != rank + 2 || weight.shape[0] == 0 ||
      std::count(weight.shape.begin() + 2, weight.shape.end(), 0) != 0) {
    fail(op, "expected a weight of shape [{}, {}] whose first size and kernel sizes are positive, got {}",
         is_transposed ? "C, O / groups" : "O, C / groups", ops::axis_names(rank), weight.shape);
  }
  if (input.dtype == bool_) fail(op, "cannot convolve {} tensors; convert them with to()", input.dtype);
  ops::check_alike(op, input, weight);
  if (groups < 1 || weight.shape[0] % groups != 0)
    fail(op, "groups must be positive and divide the weight's {} filters, got {}", weight.shape[0], groups);
  const std::int64_t taken = is_transposed ? weight.shape[0] : weight.shape[1] * groups;
  const std::int64_t made = is_transposed ? weight.shape[1] * groups : weight.shape[0];
  const std::int64_t channels = input.shape[input.rank() - rank - 1];
  if (channels != taken) {
    fail(op, "a weight of shape {} with groups={} takes {} channels, but the input of shape {} has {}",
         weight.shape, groups, taken, input.shape, channels);
  }
  if (input.numel == 0 && input.shape[0] != 0 && channels != 0)
    fail(op, "only the batch or the channels may be empty, got an input of shape {}", input.shape);
  if (bias == nullptr) return;
  ops::check_alike(op, input, *bias);
  if (bias->shape != Dims(made))
    fail(op, "a weight of shape {} takes a bias of shape [{}], got {}", weight.shape, made, bias->shape);
}

/// The axes do not know their pixels and windows yet.
ConvolutionPasses passes_of(const ConvolutionKind& kind, const TensorImpl& input, const TensorImpl& weight,
                            const Conv2dOptions& options) {
  ConvolutionPasses passes{.op = kind.op,
                           .rank = kind.rank,
                           .channels_last = ops::has_channels_last(input) || ops::has_channels_last(weight),
                           .batch = input.shape[0],
                           .in_channels = weight.shape[1] * options.groups,
                           .out_channels = weight.shape[0],
                           .groups = options.groups};
  const Dims stride = ops::for_each_axis(kind.op, "stride", options.stride, kind.rank, 1);
  const Dims padding = ops::for_each_axis(kind.op, "padding", options.padding.sizes(), kind.rank, 0);
  const Dims dilation = ops::for_each_axis(kind.op, "dilation", options.dilation, kind.rank, 1);
  for (int d = 0; d < kind.rank; ++d)
    passes.axis(d) = {
        .kernel = weight.shape[2 + d], .stride = stride[d], .padding = padding[d], .dilation = dilation[d]};
  return passes;
}

/// A transposed convolution and the gradient of its input swap their passes.
struct ConvolutionDerivative {
  ConvolutionPasses passes;
  bool is_transposed;

  ops::Gradients operator()(const ops::Backward& backward) const {
    const Tensor& grad = backward.grad();
    ops::Gradients grads(3);
    if (backward.needs(2)) {
      Dims others = 0;
      for (int d = 2; d < grad.dim(); ++d) others.push_back(d);
      grads[2] = grad.sum(others);
    }
    if (backward.needs(1)) {
      const Tensor& input = backward.saved(0);
      grads[1] = passes.run(ConvolutionPass::weight_gradient, is_transposed ? input : grad,
                            is_transposed ? grad : input);
    }
    // The input's comes last, so that it is still in the cache for the next derivative.
    if (backward.needs(0))
      grads[0] = passes.run(is_transposed ? ConvolutionPass::forward : ConvolutionPass::input_gradient, grad,
                            backward.saved(1));
    return grads;
  }
};

Tensor run_convolution(const ConvolutionPasses& passes, bool is_transposed, const Tensor& input,
                       const Tensor& weight, const Tensor& bias) {
  Tensor result = passes.run(is_transposed ? ConvolutionPass::input_gradient : ConvolutionPass::forward,
                             input, weight, bias);
  if (ops::tracks(input, weight, bias)) {
    const Tensor none;
    ops::record(passes.op, {input, weight, bias}, {result},
                {ops::needs_grad(weight) ? input : none, ops::needs_grad(input) ? weight : none},
                ConvolutionDerivative{passes, is_transposed});
  }
  return result;
}

Tensor convolved(const ConvolutionKind& kind, const Tensor& input, const Tensor& weight, const Tensor& bias,
                 const Conv2dOptions& options) {
  const OpName op = kind.op;
  const TensorImpl& self = impl(input, op);
  check_convolved(kind, self, impl(weight, op), TensorImpl::of(bias), options.groups);
  if (self.rank() == kind.rank + 1)
    return convolved(kind, input.unsqueeze(0), weight, bias, options).squeeze(0);

  ConvolutionPasses passes = passes_of(kind, self, impl(weight), options);
  // "same" can need one more zero after an axis than before it. This is in the order that `pad` takes.
  Dims surplus = Dims::filled(2 * kind.rank, 0);
  bool has_surplus = false;
  for (int d = 0; d < kind.rank; ++d) {
    ops::WindowAxis& axis = passes.axis(d);
    const std::int64_t reach = axis.reach(op);
    axis.pixels = self.shape[2 + d];
    if (options.padding.is_same()) {
      if (axis.stride != 1) fail(op, "padding='same' needs a stride of 1, got {}", options.stride);
      axis.padding = reach / 2;
      axis.pixels += surplus[2 * (kind.rank - d) - 1] = reach % 2;
      has_surplus = has_surplus || reach % 2 != 0;
    }
    if (!axis.fit_windows(op)) {
      constexpr std::string_view names[] = {"depth", "height", "width"};
      fail(op, "the kernel spans {} pixels, more than the padded {} of {}; got shapes {} and {}", reach + 1,
           kind.rank == 1 ? "length" : names[3 - kind.rank + d], axis.pixels + 2 * axis.padding, self.shape,
           weight.shape());
    }
  }
  Tensor result = run_convolution(passes, false, has_surplus ? pad(input, surplus) : input, weight, bias);
  // As in PyTorch, no channels in give none out.
  return passes.in_channels == 0 ? result.narrow(1, 0, 0) : result;
}

Tensor convolved(const ConvolutionKind& kind, const Tensor& input, const Tensor& weight, const Tensor& bias,
                 const ConvTransposeOptions& options) {
  const OpName op = kind.op;
  const TensorImpl& self = impl(input, op);
  check_convolved(kind, self, impl(weight, op), TensorImpl::of(bias), options.groups);
  if (self.rank() == kind.rank + 1)
    return convolved(kind, input.unsqueeze(0), weight, bias, options).squeeze(0);

  ConvolutionPasses passes = passes_of(kind, self, impl(weight),
                                       {options.stride, options.padding, options.dilation, options.groups});
  const Dims added = ops::for_each_axis(op, "output_padding", options.output_padding, kind.rank, 0);
  for (int d = 0; d < kind.rank; ++d) {
    ops::WindowAxis& axis = passes.axis(d);
    if (added[d] >= std::max(axis.stride, axis.dilation)) {
      fail(op, "output_padding must be less than the stride {} or the dilation {}, got {}", options.stride,
           options.dilation, options.output_padding);
    }
    axis.windows = self.shape[2 + d];
    const std::int64_t last_tap =
        checked_add(op, checked_multiply(op, axis.windows - 1, axis.stride), axis.reach(op));
    axis.pixels = checked_add(op, last_tap, 1 + added[d] - 2 * axis.padding);
    if (axis.pixels < 1) {
      fail(op, "padding {} leaves nothing of the result; got shapes {} and {}", options.padding, self.shape,
           weight.shape());
    }
  }
  return run_convolution(passes, true, input, weight, bias);
}

template <class Options>
Tensor cast_and_convolve(const ConvolutionKind& kind, const Tensor& input, const Tensor& weight,
                         const Tensor& bias, const Options& options) {
  const ops::Autocast cast(kind.op, input, weight);
  return convolved(kind, cast(input), cast(weight), cast(bias), options);
}

}  // namespace

ConvPadding::ConvPadding(std::string_view name) : is_same_(name == "same") {
  if (!is_same_ && name != "valid")
    fail("convolution", "padding must be numbers, 'valid' or 'same', got '{}'", name);
}

namespace nn::functional {

Tensor conv1d(const Tensor& input, const Tensor& weight, const Tensor& bias, const Conv1dOptions& options) {
  return cast_and_convolve({"conv1d", 1}, input, weight, bias, options);
}

Tensor conv2d(const Tensor& input, const Tensor& weight, const Tensor& bias, const Conv2dOptions& options) {
  return cast_and_convolve({"conv2d", 2}, input, weight, bias, options);
}

Tensor conv3d(const Tensor& input, const Tensor& weight, const Tensor& bias, const Conv3dOptions& options) {
  return cast_and_convolve({"conv3d", 3}, input, weight, bias, options);
}

Tensor conv_transpose1d(const Tensor& input, const Tensor& weight, const Tensor& bias,
                        const ConvTransposeOptions& options) {
  return cast_and_convolve({"conv_transpose1d", 1, true}, input, weight, bias, options);
}

Tensor conv_transpose2d(const Tensor& input, const Tensor& weight, const Tensor& bias,
                        const ConvTransposeOptions& options) {
  return cast_and_convolve({"conv_transpose2d", 2, true}, input, weight, bias, options);
}

Tensor conv_transpose3d(const Tensor& input, const Tensor& weight, const Tensor& bias,
                        const ConvTransposeOptions& options) {
  return cast_and_convolve({"conv_transpose3d", 3, true}, input, weight, bias, options);
}

}  // namespace nn::functional
}  // namespace kiln
