#include "launch/convolution.h"

#include "core/promotion.h"
#include "launch/convolution_cpu.h"
#include "launch/convolution_cuda.h"
#include "launch/trace.h"
#include "launch/warm/dry_run.h"
#include "launch/warm/notes.h"
#include "launch/warm/shapes.h"

namespace kiln::launch {
namespace {

using backend::Convolution;
using backend::ConvolutionPass;

constexpr Definition on_gpu(Definition definition, std::string_view companions) {
  definition.only_on = jit::Platform::cuda;
  return definition.with_companions(companions);
}

/// In the order of `ConvolutionPass`.
constexpr Definition pass_definitions[] = {
    on_gpu(define<build_cuda_convolution<ConvolutionPass::forward>>("conv2d"), cpu_convolution_kernels),
    on_gpu(define<build_cuda_convolution<ConvolutionPass::input_gradient>>("conv2d", "input_gradient"),
           cpu_convolution_kernels),
    on_gpu(define<build_cuda_convolution<ConvolutionPass::weight_gradient>>("conv2d", "weight_gradient"),
           cpu_weight_gradient_kernels)};

const Registration passes_registration{&pass_definitions[0], &pass_definitions[1], &pass_definitions[2]};

bool has_format(const Tensor& tensor, bool is_last) {
  const TensorImpl& self = impl(tensor);
  return is_last ? is_channels_last(self.shape, self.strides) : is_contiguous(self.shape, self.strides);
}

/// The tensor itself if it is dense in that format, and otherwise an uninitialised one that is.
Tensor place_for(const ConvolutionKernels& kernels, const Tensor& tensor, bool is_last) {
  if (has_format(tensor, is_last)) return tensor;
  const TensorImpl& self = impl(tensor);
  const MemoryFormat format = is_last ? channels_last : contiguous_format;
  return allocate_strided(self.shape, format_strides(kernels.pass.name, self.shape, format), self.dtype,
                          self.device);
}

void copy_unless_same(const ConvolutionKernels& kernels, const Tensor& to, const Tensor& from) {
  if (&impl(to) == &impl(from)) return;
  Call(kernels.copy, impl(to).device).input(from).output(to).map(impl(to).shape);
}

Tensor in_format(const ConvolutionKernels& kernels, const Tensor& tensor, bool is_last) {
  Tensor place = place_for(kernels, tensor, is_last);
  copy_unless_same(kernels, place, tensor);
  return place;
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
  Pass(const ConvolutionKernels& kernels, const Convolution& convolution, ConvolutionTensors tensors)
      : kernels_(kernels),
        convolution_(convolution),
        device_(impl(tensors.result).device),
        tensors_(std::move(tensors)) {
    // A half type's sum would be rounded, or overflow, before a second kernel could add the bias. So cuDNN
    // adds to the result, which must be channels-last, or it may round into a workspace that it transposes.
    convolution_.accumulates =
        tensors_.bias.defined() && convolution.dtype != compute_dtype(convolution.dtype);
    const bool is_last = has_format(tensors_.result, true);
    if (is_last != has_format(tensors_.result, false)) convolution_.channels_last = is_last;
    if (convolution_.accumulates) convolution_.channels_last = true;
  }

  bool run(const ConvolutionExtras& extras) {
    note_template();
    const Tensor& result = tensors_.result;
    if (result.numel() == 0 || tensors_.first.numel() == 0 || tensors_.second.numel() == 0) {
      start_sums(result);
      return false;
    }
    if (is_noting() && is_floating_point(convolution_.dtype)) note_shape(kernels_.pass, convolution_);
    // A dry run cannot know whether the GPU will have the library, so it notes both ways.
    if (suits_library() && run_library() && !DryRun::is_for_gpu()) return false;
    return run_template(extras);
  }

 private:
  /// Naming the tensors also ties them to the stream.
  void note_template() const {
    Call call(kernels_.pass, device_);
    call.table(tensors_.first).table(tensors_.second).table(tensors_.result).table(tensors_.result);
    call.promoted(convolution_.dtype).note();
  }

  /// Gives `call` the bias, spread over the pixels of `result`, and runs it.
  void map_bias(Call& call, const Tensor& result) const {
    const Dims per_channel{tensors_.bias.size(0), 1, 1};
    const Dims strides{tensors_.bias.stride(0), 0, 0};
    call.input(tensors_.bias, {&per_channel, &strides}).output(result).map(result.shape());
  }

  void start_sums(const Tensor& result) const {
    Call call(tensors_.bias.defined() ? kernels_.copy : kernels_.fill, device_);
    if (tensors_.bias.defined()) return map_bias(call, result);
    call.number(0, compute_dtype(convolution_.dtype)).output(result).map(result.shape());
  }

  void convert_operands(bool is_last) {
    tensors_.first = in_format(kernels_, tensors_.first, is_last);
    tensors_.second = in_format(kernels_, tensors_.second, is_last);
  }

  bool suits_library() const {
    return (device_.is_cuda() || DryRun::is_for_gpu()) && !thread_options().general_only &&
           fills_input(convolution_);
  }

  bool run_library() {
    convert_operands(convolution_.channels_last);
    const Tensor result = place_for(kernels_, tensors_.result, convolution_.channels_last);
    // Again, for the copies.
    Call(kernels_.pass, device_).table(tensors_.first).table(tensors_.second).table(result);
    if (convolution_.accumulates) start_sums(result);
    void* const first = impl(tensors_.first).data();
    void* const second = impl(tensors_.second).data();
    void* const sums = impl(result).data();
    const backend::ConvolutionData by_pass[] = {
        {first, second, sums}, {sums, second, first}, {second, sums, first}};
    const backend::ConvolutionData& data = by_pass[static_cast<int>(convolution_.pass)];
    if (device_.is_cuda() &&
        !backend::cuda::submit_convolution(backend::current_stream(device_), convolution_, data))
      return false;
    if (tensors_.bias.defined() && !convolution_.accumulates) {
      Call call(kernels_.add, device_);
      map_bias(call.input(result), result);
    }
    copy_unless_same(kernels_, tensors_.result, result);
    return true;
  }

  Tensor dense_bias() const {
    const Tensor& bias = tensors_.bias;
    if (!bias.defined() || bias.is_contiguous()) return bias;
    Tensor dense = allocate(kernels_.pass.name, bias.shape(), convolution_.dtype, device_);
    copy_unless_same(kernels_, dense, bias);
    return dense;
  }

  bool run_template(ConvolutionExtras extras) {
    const bool is_packed = extras.packed_weight.defined() && device_.is_cpu();
    const ConvolutionTensors dense{in_format(kernels_, tensors_.first, true),
                                   is_packed ? tensors_.second : in_format(kernels_, tensors_.second, true),
                                   dense_bias(), place_for(kernels_, tensors_.result, true)};
    const bool takes_epilogue = device_.is_cpu() && convolution_.pass == ConvolutionPass::forward &&
                                has_format(tensors_.result, true);
    if (!takes_epilogue) extras.epilogue = {};
    if (device_.is_cuda()) {
      convolve_on_cuda(kernels_.pass, convolution_, dense);
    } else {
      convolve_on_cpu(kernels_, convolution_, dense, extras);
    }
    copy_unless_same(kernels_, tensors_.result, dense.result);
    return extras.epilogue.apply != nullptr;
  }

  const ConvolutionKernels& kernels_;
  Convolution convolution_;
  Device device_;
  ConvolutionTensors tensors_;
};

}  // namespace

const Definition& convolution_definition(ConvolutionPass pass) {
  return pass_definitions[static_cast<int>(pass)];
}

bool convolve(const ConvolutionKernels& kernels, Convolution convolution, const Tensor& first,
              const Tensor& second, const Tensor& bias, const Tensor& result,
              const ConvolutionExtras& extras) {
  return Pass(kernels, convolution, {first, second, bias, result}).run(extras);
}

Tensor pack_convolution_weight(const ConvolutionKernels& kernels, const Convolution& convolution,
                               const Tensor& weight, bool allows_winograd) {
  if (!weight.device().is_cpu() || convolution.pass != ConvolutionPass::forward || weight.numel() == 0)
    return {};
  return pack_on_cpu(kernels, convolution, in_format(kernels, weight, true),
                     weight_form(convolution, allows_winograd));
}

}  // namespace kiln::launch
