#include "launch/convolution.h"

#include "core/promotion.h"
#include "launch/convolution_cpu.h"
#include "launch/convolution_cuda.h"
#include "launch/trace.h"
#include "launch/warm/notes.h"
#include "launch/warm/shapes.h"

namespace kiln::launch {
namespace {

using backend::Convolution;
using backend::ConvolutionPass;

Dims result_shape(const Convolution& c) {
  if (c.pass == ConvolutionPass::forward) return {c.batch, c.out_channels, c.output[0], c.output[1]};
  if (c.pass == ConvolutionPass::input_gradient) return {c.batch, c.in_channels, c.input[0], c.input[1]};
  return {c.out_channels, c.in_channels / c.groups, c.kernel[0], c.kernel[1]};
}

bool has_format(const TensorImpl& tensor, bool is_last) {
  return is_last ? is_channels_last(tensor.shape, tensor.strides)
                 : is_contiguous(tensor.shape, tensor.strides);
}

/// A transposed convolution's output padding can leave room for windows that do not exist.
bool fills_input(const Convolution& c) {
  for (int axis = 0; axis < 2; ++axis) {
    const std::int64_t room =
        c.input[axis] + 2 * c.padding[axis] - c.dilation[axis] * (c.kernel[axis] - 1) - 1;
    if (room / c.stride[axis] + 1 != c.output[axis]) return false;
  }
  return true;
}

/// Carries out one pass.
class Pass {
 public:
  Pass(const ConvolutionKernels& kernels, const Convolution& convolution, const Tensor& first,
       const Tensor& second, const Tensor& bias)
      : kernels_(kernels),
        convolution_(convolution),
        device_(impl(first).device),
        first_(first),
        second_(second),
        bias_(bias),
        result_(allocate(result_shape(convolution), convolution.channels_last)) {}

  Tensor run() && {
    note_template();
    if (impl(result_).numel == 0 || impl(first_).numel == 0 || impl(second_).numel == 0) {
      Call(kernels_.fill, device_)
          .number(0, compute_dtype(convolution_.dtype))
          .output(result_)
          .map(impl(result_).shape);
    } else {
      if (is_noting() && is_floating_point(convolution_.dtype)) note_shape(kernels_.pass, convolution_);
      if (!suits_library() || !run_library()) run_template();
    }
    return std::move(result_);
  }

 private:
  Tensor allocate(const Dims& shape, bool is_last) const {
    const OpName op = kernels_.pass.name;
    checked_numel(op, shape);
    const Dims strides = format_strides(op, shape, is_last ? channels_last : contiguous_format);
    return allocate_strided(shape, strides, convolution_.dtype, device_);
  }

  void copy(const Tensor& to, const Tensor& from) const {
    Call(kernels_.copy, device_).input(from).output(to).map(impl(to).shape);
  }

  void convert_operands(bool is_last) {
    for (Tensor* operand : {&first_, &second_}) {
      if (has_format(impl(*operand), is_last)) continue;
      Tensor converted = allocate(impl(*operand).shape, is_last);
      copy(converted, *operand);
      *operand = std::move(converted);
    }
  }

  /// Naming the tensors also ties them to the stream.
  Call& with_tables(Call& call, const Tensor& result, const Tensor& scratch) const {
    // The bias travels as an address, so that one kernel serves with and without it.
    if (bias_.defined()) Call(kernels_.pass, device_).table(bias_);
    return call.table(first_).table(second_).table(result).table(scratch).promoted(convolution_.dtype);
  }

  void note_template() const {
    Call call(kernels_.pass, device_);
    with_tables(call, result_, result_).note();
  }

  bool suits_library() const {
    if (thread_options().general_only || !fills_input(convolution_)) return false;
    return device_.is_cuda() || (!bias_.defined() && !cpu_template_is_quicker(convolution_));
  }

  bool run_library() {
    convert_operands(convolution_.channels_last);
    // Again, for the copies.
    note_template();
    if (bias_.defined()) {
      const Dims per_channel{bias_.size(0), 1, 1};
      const Dims strides{1, 0, 0};
      Call(kernels_.copy, device_)
          .input(bias_, {&per_channel, &strides})
          .output(result_)
          .map(impl(result_).shape);
    }
    void* const first = impl(first_).data();
    void* const second = impl(second_).data();
    void* const result = impl(result_).data();
    const backend::ConvolutionData by_pass[] = {
        {first, second, result}, {result, second, first}, {second, result, first}};
    const auto submit =
        device_.is_cuda() ? backend::cuda::submit_convolution : backend::cpu::submit_convolution;
    return submit(backend::current_stream(device_), convolution_,
                  by_pass[static_cast<int>(convolution_.pass)]);
  }

  void launch(const Tensor& result, const Tensor& scratch, const Geometry& geometry,
              const templates::Sharing& sharing, bool is_joining = false) const {
    const Convolution& c = convolution_;
    const auto extent = [](const backend::Extent& sizes) { return templates::Extent{sizes[0], sizes[1]}; };
    const templates::ConvolutionArguments arguments{.batch = c.batch,
                                                    .groups = c.groups,
                                                    .in_channels = c.in_channels / c.groups,
                                                    .out_channels = c.out_channels / c.groups,
                                                    .input = extent(c.input),
                                                    .kernel = extent(c.kernel),
                                                    .output = extent(c.output),
                                                    .stride = extent(c.stride),
                                                    .padding = extent(c.padding),
                                                    .dilation = extent(c.dilation),
                                                    .sharing = sharing,
                                                    .is_joining = is_joining,
                                                    .bias = bias_.defined() ? impl(bias_).data() : nullptr};
    Call call(kernels_.pass, device_);
    with_tables(call, result, scratch).run_template(geometry, arguments);
  }

  void launch_on_cpu(const Tensor& result) const {
    const ConvolutionSharing sharing = share_convolution(convolution_);
    const Tensor scratch =
        kiln::allocate(kernels_.pass.name, sharing.scratch_bytes / element_size(convolution_.dtype),
                       convolution_.dtype, device_);
    launch(result, scratch, {.tasks = sharing.tasks(), .cycles = sharing.cycles}, sharing);
    if (sharing.depth_parts == 1) return;
    const auto sums = static_cast<double>(impl(result).numel * sharing.depth_parts);
    launch(result, scratch, {.tasks = sharing.tasks(), .cycles = sums}, sharing, true);
  }

  void launch_on_cuda(const Tensor& result) const {
    const templates::Sharing sharing{.depth_parts = cuda_depth_parts(convolution_)};
    const Geometry geometry = cuda_convolution_geometry(convolution_);
    if (sharing.depth_parts == 1) return launch(result, result, geometry, sharing);
    // Half types have their sums in float32.
    const std::int64_t per_sum = std::max<std::int64_t>(4 / element_size(convolution_.dtype), 1);
    const Tensor partials = kiln::allocate(
        kernels_.pass.name, impl(result).numel * sharing.depth_parts * per_sum, convolution_.dtype, device_);
    launch(result, partials, geometry, sharing);
    launch(result, partials, cuda_thread_for_each(impl(result).numel), sharing, true);
  }

  void run_template() {
    convert_operands(true);
    const bool is_direct = has_format(impl(result_), true);
    const Tensor result = is_direct ? result_ : allocate(impl(result_).shape, true);
    if (device_.is_cuda()) {
      launch_on_cuda(result);
    } else {
      launch_on_cpu(result);
    }
    if (!is_direct) copy(result_, result);
  }

  const ConvolutionKernels& kernels_;
  const Convolution& convolution_;
  Device device_;
  Tensor first_;
  Tensor second_;
  const Tensor& bias_;
  Tensor result_;
};

}  // namespace

template <ConvolutionPass Pass>
void build_convolution(RecipeBuilder& builder) {
  jit::Recipe& recipe = builder.recipe();
  recipe.family = Pass == ConvolutionPass::weight_gradient ? "convolution_weight" : "convolution";
  recipe.constants = {{"is_forward", Pass == ConvolutionPass::forward}};
  add_cpu_convolution_constants(recipe);
  add_cuda_convolution_constants(recipe);
}

template void build_convolution<ConvolutionPass::forward>(RecipeBuilder&);
template void build_convolution<ConvolutionPass::input_gradient>(RecipeBuilder&);
template void build_convolution<ConvolutionPass::weight_gradient>(RecipeBuilder&);

Tensor convolve(const ConvolutionKernels& kernels, Convolution convolution, const Tensor& first,
                const Tensor& second, const Tensor& bias) {
  convolution.accumulates = bias.defined();
  return Pass(kernels, convolution, first, second, bias).run();
}

}  // namespace kiln::launch
