#include "kiln/convolution.h"

#include "autograd/history.h"
#include "kiln/indexing.h"
#include "launch/convolution.h"
#include "ops/matmul/product.h"
#include "ops/tensor/copies.h"

namespace kiln {
namespace {

using backend::Convolution;
using backend::ConvolutionPass;
using backend::Extent;

constexpr OpName op = "conv2d";

/// In the order of `ConvolutionPass`.
constexpr launch::Definition definitions[] = {
    launch::define<launch::build_convolution<ConvolutionPass::forward>>(op),
    launch::define<launch::build_convolution<ConvolutionPass::input_gradient>>(op, "input_gradient"),
    launch::define<launch::build_convolution<ConvolutionPass::weight_gradient>>(op, "weight_gradient")};

const launch::Registration registration{&definitions[0], &definitions[1], &definitions[2]};

Tensor run_pass(ConvolutionPass pass, Convolution convolution, const Tensor& first, const Tensor& second) {
  convolution.pass = pass;
  return launch::convolve({definitions[static_cast<int>(pass)], ops::copy_definition, ops::fill_definition},
                          convolution, first, second);
}

Extent pair_of(std::string_view name, const Dims& values, std::int64_t least) {
  if (values.empty() || values.size() > 2) fail(op, "{} must be one number or two, got {}", name, values);
  const Extent pair{values[0], values[values.size() - 1]};
  // The bound keeps every index that the kernels form within 64 bits.
  if (std::min(pair[0], pair[1]) < least || std::max(pair[0], pair[1]) > INT32_MAX)
    fail(op, "{} must be between {} and {}, got {}", name, least, INT32_MAX, values);
  return pair;
}

void check_operands(const TensorImpl& input, const TensorImpl& weight, const TensorImpl* bias,
                    std::int64_t groups) {
  if (input.rank() != 3 && input.rank() != 4)
    fail(op, "expected an input of shape [N, C, H, W] or [C, H, W], got {}", input.shape);
  if (weight.rank() != 4 || weight.shape[0] == 0 || weight.shape[2] == 0 || weight.shape[3] == 0)
    fail(op, "expected a weight of shape [O, C / groups, kH, kW] with O, kH and kW positive, got {}",
         weight.shape);
  if (input.dtype == bool_) fail(op, "cannot convolve {} tensors; convert them with to()", input.dtype);
  ops::check_alike(op, input, weight);
  if (groups < 1 || weight.shape[0] % groups != 0)
    fail(op, "groups must be positive and divide the weight's {} filters, got {}", weight.shape[0], groups);
  const std::int64_t channels = input.shape[input.rank() - 3];
  if (channels != weight.shape[1] * groups) {
    fail(op, "a weight of shape {} with groups={} takes {} channels, but the input of shape {} has {}",
         weight.shape, groups, weight.shape[1] * groups, input.shape, channels);
  }
  if (bias == nullptr) return;
  ops::check_alike(op, input, *bias);
  if (bias->shape != Dims(weight.shape[0]))
    fail(op, "a weight of shape {} takes a bias of shape [{}], got {}", weight.shape, weight.shape[0],
         bias->shape);
}

/// "same" can need one more zero after the image than before it. That is left in `surplus`.
Convolution describe(const TensorImpl& input, const TensorImpl& weight, const Conv2dOptions& options,
                     Extent& surplus) {
  Convolution c{.dtype = input.dtype,
                .channels_last = resembles_channels_last(input.shape, input.strides) ||
                                 resembles_channels_last(weight.shape, weight.strides),
                .batch = input.shape[0],
                .in_channels = input.shape[1],
                .out_channels = weight.shape[0],
                .groups = options.groups,
                .input = {input.shape[2], input.shape[3]},
                .kernel = {weight.shape[2], weight.shape[3]},
                .stride = pair_of("stride", options.stride, 1),
                .padding = pair_of("padding", options.padding.sizes(), 0),
                .dilation = pair_of("dilation", options.dilation, 1)};
  if (options.padding.is_same() && c.stride != Extent{1, 1})
    fail(op, "padding='same' needs a stride of 1, got {}", options.stride);
  if (input.numel == 0 && c.batch != 0 && c.in_channels != 0)
    fail(op, "only the batch or the channels may be empty, got an input of shape {}", input.shape);
  for (int axis = 0; axis < 2; ++axis) {
    const std::int64_t reach = checked_multiply(op, c.dilation[axis], c.kernel[axis] - 1);
    if (options.padding.is_same()) {
      c.padding[axis] = reach / 2;
      surplus[axis] = reach % 2;
    }
    c.input[axis] += surplus[axis];
    const std::int64_t padded = checked_add(op, c.input[axis], 2 * c.padding[axis]);
    if (padded <= reach) {
      fail(op, "the kernel spans {} pixels, more than the padded {} of {}; got shapes {} and {}", reach + 1,
           axis == 0 ? "height" : "width", padded, input.shape, weight.shape);
    }
    c.output[axis] = (padded - reach - 1) / c.stride[axis] + 1;
  }
  return c;
}

Tensor convolve(const Convolution& convolution, const Tensor& input, const Tensor& weight) {
  Tensor result = run_pass(ConvolutionPass::forward, convolution, input, weight);
  if (!ops::tracks(input, weight)) return result;
  const Tensor none;
  ops::record(op, {input, weight}, {result},
              {ops::needs_grad(weight) ? input : none, ops::needs_grad(input) ? weight : none},
              [convolution](const ops::Backward& backward) {
                ops::Gradients grads(2);
                // The input's comes last, so that it is still in the cache for the next derivative.
                if (backward.needs(1))
                  grads[1] = run_pass(ConvolutionPass::weight_gradient, convolution, backward.grad(),
                                      backward.saved(0));
                if (backward.needs(0))
                  grads[0] = run_pass(ConvolutionPass::input_gradient, convolution, backward.grad(),
                                      backward.saved(1));
                return grads;
              });
  return result;
}

}  // namespace

ConvPadding::ConvPadding(std::string_view name) : is_same_(name == "same") {
  if (!is_same_ && name != "valid") fail(op, "padding must be numbers, 'valid' or 'same', got '{}'", name);
}

Tensor nn::functional::conv2d(const Tensor& input, const Tensor& weight, const Tensor& bias,
                              const Conv2dOptions& options) {
  check_operands(impl(input, op), impl(weight, op), TensorImpl::of(bias), options.groups);
  if (input.dim() == 3) return conv2d(input.unsqueeze(0), weight, bias, options).squeeze(0);

  Extent surplus{};
  const Convolution convolution = describe(impl(input), impl(weight), options, surplus);
  Tensor result =
      convolve(convolution, surplus == Extent{} ? input : pad(input, {0, surplus[1], 0, surplus[0]}), weight);
  if (bias.defined()) result.add_(bias.view({bias.size(0), 1, 1}));
  // As in PyTorch, no channels in give none out.
  return convolution.in_channels == 0 ? result.narrow(1, 0, 0) : result;
}

}  // namespace kiln
