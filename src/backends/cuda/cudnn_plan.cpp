#include "backends/cuda/cudnn_plan.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>

namespace kiln::backend::cuda::cudnn {
namespace {

using Shape = std::array<std::int64_t, 4>;

/// No engine gains from more, and each further value would be another plan.
constexpr std::uintptr_t max_alignment = 32;
/// Of the input, the weight and the output.
constexpr std::array<std::int64_t, 3> tensor_ids{'x', 'w', 'y'};
/// CUDNN_BEHAVIOR_NOTE_CUBLASLT_DEPENDENCY, which a library may report though an older header lacks it.
constexpr int needs_cublaslt_note = 4;

/// Each pass has its own names for the same attributes.
struct PassNames {
  cudnnBackendDescriptorType_t operation;
  std::array<Descriptor::Name, 3> tensors;
  Descriptor::Name window;
  Descriptor::Name alpha;
  Descriptor::Name beta;
};

/// In the order of `ConvolutionPass`.
constexpr PassNames pass_names[] = {
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
     {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
      CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y},
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
     {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY},
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
     {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY},
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA},
};

/// cuDNN takes the number of groups from the weight's second size.
std::array<Shape, 3> shapes_of(const Convolution& c) {
  return {Shape{c.batch, c.in_channels, c.input[0], c.input[1]},
          Shape{c.out_channels, c.in_channels / c.groups, c.kernel[0], c.kernel[1]},
          Shape{c.batch, c.out_channels, c.output[0], c.output[1]}};
}

/// Many engines index with 32 bits, and not every release checks that they can.
bool fits_32_bits(const Convolution& c) {
  for (const Shape& shape : shapes_of(c)) {
    if (shape[0] * shape[1] * shape[2] * shape[3] > INT32_MAX) return false;
  }
  for (const Extent& extent : {c.stride, c.padding, c.dilation}) {
    if (std::max(extent[0], extent[1]) > INT16_MAX) return false;
  }
  return true;
}

cudnnDataType_t data_type(DType dtype) {
  if (dtype == float16) return CUDNN_DATA_HALF;
  if (dtype == bfloat16) return CUDNN_DATA_BFLOAT16;
  return dtype == float32 ? CUDNN_DATA_FLOAT : CUDNN_DATA_DOUBLE;
}

Descriptor make_tensor(const Problem& problem, int which) {
  const Shape shape = shapes_of(problem.convolution)[which];
  const auto [count, channels, height, width] = shape;
  // The library tells the layout from the strides, also from those of dimensions of size 1.
  const Shape strides = problem.convolution.channels_last
                            ? Shape{height * width * channels, 1, width * channels, channels}
                            : Shape{channels * height * width, height * width, width, 1};
  Descriptor tensor(CUDNN_BACKEND_TENSOR_DESCRIPTOR);
  tensor.set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, data_type(problem.convolution.dtype));
  tensor.set(CUDNN_ATTR_TENSOR_DIMENSIONS, shape);
  tensor.set(CUDNN_ATTR_TENSOR_STRIDES, strides);
  tensor.set(CUDNN_ATTR_TENSOR_UNIQUE_ID, tensor_ids[which]);
  tensor.set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, problem.alignments[which]);
  tensor.finalize();
  return tensor;
}

Descriptor make_window(const Convolution& c) {
  Descriptor window(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
  window.set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE,
             data_type(c.dtype == float64 ? float64 : float32));
  window.set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION);
  window.set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, 2);
  window.set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, c.padding);
  window.set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, c.padding);
  window.set(CUDNN_ATTR_CONVOLUTION_DILATIONS, c.dilation);
  window.set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, c.stride);
  window.finalize();
  return window;
}

/// The graph of one operation, last, after what it is made from.
std::vector<Descriptor> make_graph(const Problem& problem, const Site& site) {
  const PassNames& names = pass_names[static_cast<int>(problem.convolution.pass)];
  std::vector<Descriptor> parts;
  Descriptor operation(names.operation);
  for (int which = 0; which < 3; ++which) {
    operation.set(names.tensors[which], parts.emplace_back(make_tensor(problem, which)));
  }
  operation.set(names.window, parts.emplace_back(make_window(problem.convolution)));
  if (problem.convolution.dtype == float64) {
    operation.set(names.alpha, CUDNN_TYPE_DOUBLE, 1.0);
    operation.set(names.beta, CUDNN_TYPE_DOUBLE, problem.convolution.accumulates ? 1.0 : 0.0);
  } else {
    operation.set(names.alpha, CUDNN_TYPE_FLOAT, 1.0F);
    operation.set(names.beta, CUDNN_TYPE_FLOAT, problem.convolution.accumulates ? 1.0F : 0.0F);
  }
  operation.finalize();

  Descriptor graph(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  graph.set(CUDNN_ATTR_OPERATIONGRAPH_OPS, parts.emplace_back(std::move(operation)));
  if (site.handle != nullptr) graph.set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, site.handle);
  graph.finalize();
  parts.push_back(std::move(graph));
  return parts;
}

/// Engines with their settings, the most promising first.
std::vector<Descriptor> candidates(const Descriptor& graph, cudnnBackendHeurMode_t mode,
                                   [[maybe_unused]] const Site& site) {
  try {
    Descriptor heuristics(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
    heuristics.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph);
    heuristics.set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode);
#if CUDNN_VERSION >= 90800
    if (site.properties != nullptr) heuristics.set(CUDNN_ATTR_ENGINEHEUR_DEVICEPROP, *site.properties);
#endif
    heuristics.finalize();
    const std::int64_t count =
        heuristics.read(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, nullptr);
    return heuristics.read_descriptors(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR,
                                       count);
  } catch (const Refusal&) {
    return {};
  }
}

bool is_acceptable(const Descriptor& engine, const Problem& problem, const Site& site) {
  // With float32 data, tensor cores mean TF32, which no other note admits.
  const bool is_strict = problem.convolution.dtype == float32 && !problem.allows_tf32;
  for (const int note : engine.read_all<int>(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE)) {
    if (note == CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS) return false;
    if (note == CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION) return false;
    if (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE && is_strict) return false;
  }
  for (const int note : engine.read_all<int>(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE)) {
    // Such an engine needs NVRTC, and compiles anew in every process.
    if (note == CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) return false;
    if (note == needs_cublaslt_note && !site.has_cublaslt()) return false;
  }
  return true;
}

struct Choice {
  Descriptor engine;
  Descriptor plan;
};

/// The heuristics also offer engines that then refuse the problem.
std::optional<Choice> try_candidate(const Descriptor& candidate, const Problem& problem, const Site& site) {
  try {
    std::vector<Descriptor> engines =
        candidate.read_descriptors(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1);
    if (engines.empty() || !is_acceptable(engines[0], problem, site)) return std::nullopt;
    Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
    if (site.handle != nullptr) plan.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, site.handle);
#if CUDNN_VERSION >= 90800
    if (site.properties != nullptr) plan.set(CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP, *site.properties);
#endif
    plan.set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, candidate);
    plan.finalize();
    return Choice{std::move(engines[0]), std::move(plan)};
  } catch (const Refusal&) {
    return std::nullopt;
  }
}

std::int64_t alignment_of(const void* data) {
  return std::int64_t{1} << __builtin_ctzll(reinterpret_cast<std::uintptr_t>(data) | max_alignment);
}

std::unique_ptr<Plan> no_plan(std::string* why, std::string reason) {
  if (why != nullptr) *why = std::move(reason);
  return nullptr;
}

}  // namespace

Problem problem_of(const Convolution& convolution, const ConvolutionData& data, bool allows_tf32) {
  return {convolution,
          {alignment_of(data.input), alignment_of(data.weight), alignment_of(data.output)},
          allows_tf32 && convolution.dtype == float32};
}

Plan::Plan(const Problem& problem, Descriptor plan) : problem_(problem), plan_(std::move(plan)) {
  plan_.read(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1, &workspace_bytes_);
}

std::unique_ptr<Plan> Plan::find(const Problem& problem, const Site& site, const Limits& limits,
                                 std::string* why) try {
  if (!fits_32_bits(problem.convolution)) return no_plan(why, "it needs indices of more than 32 bits");
  std::vector<Descriptor> parts = make_graph(problem, site);
  std::int64_t rank = -1;
  for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    for (Descriptor& candidate : candidates(parts.back(), mode, site)) {
      if (++rank < limits.first_rank) continue;
      std::optional<Choice> choice = try_candidate(candidate, problem, site);
      if (!choice) continue;
      std::unique_ptr<Plan> plan(new Plan(problem, std::move(choice->plan)));
      if (plan->workspace_bytes_ > limits.workspace_bytes) continue;
      parts.push_back(std::move(candidate));
      parts.push_back(std::move(choice->engine));
      plan->parts_ = std::move(parts);
      plan->rank_ = rank;
      return plan;
    }
  }
  return no_plan(
      why, fmt::format("none of the {} engines on offer is exact, precompiled and able to run it", rank + 1));
} catch (const Refusal& refusal) {
  return no_plan(why, refusal.what());
}

void Plan::run(cudnnHandle_t handle, const ConvolutionData& data, void* workspace) {
  const std::array<void*, 3> pointers{data.input, data.weight, data.output};
  Descriptor pack(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
  pack.set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, pointers.size(),
           static_cast<const void*>(pointers.data()));
  pack.set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, tensor_ids);
  pack.set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, workspace);
  pack.finalize();
  const std::lock_guard lock(mutex_);
  require_success(api()->cudnnBackendExecute(handle, plan_.get(), pack.get()));
}

}  // namespace kiln::backend::cuda::cudnn
