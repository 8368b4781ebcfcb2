// Convolutions whose groups are too narrow to fill a vector; see templates/cpu/convolution_channels.h.

#include "launch/convolution_methods.h"

namespace kiln::launch {
namespace {

using templates::ConvolutionStep;

void build_depthwise(RecipeBuilder& builder) { builder.recipe().family = "convolution_depthwise"; }
void build_depthwise_weight(RecipeBuilder& builder) {
  builder.recipe().family = "convolution_depthwise_weight";
}

constexpr Definition depthwise_definition = define_cpu_convolution<build_depthwise>("depthwise");
constexpr Definition depthwise_weight_definition =
    define_cpu_convolution<build_depthwise_weight>("depthwise_weight");
const Registration depthwise_registration{&depthwise_definition, &depthwise_weight_definition};

/// The channels that go together on the processor with the widest vectors.
constexpr std::int64_t widest_bundle = 32;

std::int64_t all_channels(const CpuConvolution& pass) { return pass.sizes.groups * pass.result_channels(); }

/// A dense copy of that view of the tensor's memory, with room for a bundle after it.
Tensor gathered(const ConvolutionKernels& kernels, const Tensor& tensor, const Dims& shape,
                const Dims& strides) {
  const OpName op = kernels.pass.name;
  Tensor copy = allocate(op, checked_numel(op, shape) + widest_bundle, tensor.dtype(), tensor.device());
  const Dims dense = contiguous_strides(shape);
  Call(kernels.copy, tensor.device())
      .input(tensor, {&shape, &strides})
      .output(copy, {&shape, &dense})
      .map(shape);
  return copy;
}

Tensor with_room(const ConvolutionKernels& kernels, const CpuConvolution& pass, const Tensor& tensor) {
  if (!tensor.defined() || all_channels(pass) >= widest_bundle) return tensor;
  return gathered(kernels, tensor, tensor.numel(), 1);
}

Tensor in_layers(const ConvolutionKernels& kernels, const CpuConvolution& pass, const Tensor& source) {
  const std::int64_t layers = pass.source_channels();
  const std::int64_t groups = pass.sizes.groups;
  if (layers == 1 && pass.result_channels() == 1) return with_room(kernels, pass, source);
  return gathered(kernels, source,
                  {source.numel() / (groups * layers), layers, groups, pass.result_channels()},
                  {groups * layers, 1, layers, 0});
}

double depthwise_cycles(const CpuConvolution& pass) {
  const backend::Convolution& c = pass.sizes;
  const std::int64_t channels = std::max(all_channels(pass), widest_bundle);
  return static_cast<double>(c.batch * c.output[0] * c.output[1] * channels) *
         static_cast<double>(pass.taps() * pass.source_channels() + 6) / 10;
}

}  // namespace

bool suits_depthwise(const backend::Convolution& c) {
  std::int64_t source = c.in_channels / c.groups;
  std::int64_t result = c.out_channels / c.groups;
  if (c.pass == backend::ConvolutionPass::input_gradient) std::swap(source, result);
  if (c.kernel[0] * c.kernel[1] * source > templates::max_depthwise_terms) return false;
  return c.groups > 1 && (source == 1 ? result < 8 : result < 4 && c.groups * result >= 8);
}

Tensor pack_depthwise(const ConvolutionKernels& kernels, const backend::Convolution& convolution,
                      const Tensor& weight) {
  const CpuConvolution pass = CpuConvolution::packing(convolution, weight);
  const std::int64_t in_channels = pass.arguments.in_channels;
  const std::int64_t filter_size = pass.taps() * in_channels;
  Dims strides{in_channels, 1, pass.arguments.out_channels * filter_size, filter_size};
  if (pass.arguments.is_input_gradient != 0) std::swap(strides[1], strides[3]);
  return gathered(kernels, weight,
                  {pass.taps(), pass.source_channels(), convolution.groups, pass.result_channels()}, strides);
}

void run_depthwise(const ConvolutionKernels& kernels, CpuConvolution& pass) {
  constexpr std::int64_t longest_part = 512;
  pass.tensors.first = in_layers(kernels, pass, pass.tensors.first);
  pass.tensors.bias = with_room(kernels, pass, pass.tensors.bias);
  const Dims& shape = pass.tensors.result.shape();
  const std::int64_t parts = pass.arguments.sharing.across_parts = divide_up(shape[3], longest_part);
  pass.launch(depthwise_definition, ConvolutionStep::compute, shape[0] * shape[2] * parts,
              depthwise_cycles(pass));
}

void run_depthwise_weight(const ConvolutionKernels& kernels, CpuConvolution& pass) {
  pass.tensors.first = with_room(kernels, pass, pass.tensors.first);
  pass.tensors.second = in_layers(kernels, pass, pass.tensors.second);
  const double cycles = depthwise_cycles(pass);
  templates::Sharing& sharing = pass.arguments.sharing;
  sharing.scratch_size =
      pass.taps() * pass.source_channels() * divide_up(all_channels(pass), widest_bundle) * widest_bundle;
  // Each task has a whole gradient to clear and to join, which must cost little beside its products.
  const std::int64_t threads = cpu_threads_for(cycles);
  const double affordable = cycles / static_cast<double>(32 * threads * sharing.scratch_size);
  sharing.tasks = threads * static_cast<std::int64_t>(std::clamp(affordable, 1.0, 4.0));
  const std::int64_t sums = sharing.tasks * sharing.scratch_size;
  pass.scratch = pass.allocate_sums(sums);
  pass.launch(depthwise_weight_definition, ConvolutionStep::compute_parts, sharing.tasks, cycles);
  pass.launch(depthwise_weight_definition, ConvolutionStep::join, all_channels(pass),
              static_cast<double>(sums));
}

}  // namespace kiln::launch
