#include "launch/trace.h"

#include <memory>
#include <utility>

#include "jit/source.h"

namespace kiln::launch {
namespace {

std::string reason_for(const Space& space) {
  const bool reduces = space.reduced_rank > 0;
  switch (space.shape_class) {
    case ShapeClass::empty:
      return space.needs_launch ? "empty: nothing to reduce, so a kernel writes the identity"
                                : "empty: no launch";
    case ShapeClass::scalar:
      return "scalar: one element, so no loop and no index arithmetic";
    case ShapeClass::contiguous:
      return fmt::format("contiguous: one dense run of {} elements", space.outputs * space.count);
    case ShapeClass::strided:
      break;
  }
  if (reduces) return fmt::format("strided: {} results of {} elements each", space.outputs, space.count);
  if (space.variant.form == jit::Form::tiled)
    return "strided: the operands disagree on the fast dimension, so it is tiled";
  if (space.rank == 1) return "strided: an operand's elements are not adjacent";
  return fmt::format("strided: {} dimensions are left after merging", space.rank);
}

void describe_space(const TracedLaunch& launch, const Space& space, LaunchRecord& record) {
  record.shape_class = space.shape_class;
  record.reason = reason_for(space);
  for (const View& view : launch.views) {
    const bool is_output = static_cast<int>(record.operands.size()) >= launch.inputs;
    record.operands.push_back({is_output, view.dtype, *view.layout.shape, *view.layout.strides, {}});
  }
  for (int d = space.rank - 1; d >= 0; --d) {
    if (space.axes[d].size == 1) continue;
    record.merged_shape.push_back(space.axes[d].size);
    for (std::size_t i = 0; i < launch.views.size(); ++i)
      record.operands[i].merged_strides.push_back(space.axes[d].strides[i]);
  }
}

void describe_kernel(const TracedLaunch& launch, const std::shared_ptr<const jit::Recipe>& recipe,
                     LaunchRecord& record) {
  const Kernel& kernel = *launch.found.kernel;
  record.launched = true;
  record.variant = to_string(kernel.variant, operand_count(*recipe));
  record.hash = kernel.hash;
  record.origin = launch.found.origin;
  record.compile_seconds = kernel.compile_seconds;
  // The classifier's variant keeps the distinctions that only the other platform makes.
  const jit::Variant variant = launch.space != nullptr && kernel.variant.form != jit::Form::general
                                   ? launch.space->variant
                                   : kernel.variant;
  record.source = [recipe, variant](DeviceType type) {
    return generate_source(*recipe, variant,
                           type == DeviceType::cuda ? jit::Platform::cuda : jit::Platform::cpu);
  };
  record.ptx = [source = record.source](std::string_view architecture) {
    try {
      return jit::compile_to_ptx(jit::expand_includes(source(DeviceType::cuda)), architecture);
    } catch (const std::runtime_error& error) {
      fail("ptx", "{}", error.what());
    }
  };
}

}  // namespace

void trace(const TracedLaunch& launch) {
  const auto recipe = std::make_shared<const jit::Recipe>(make_recipe(launch.definition, launch.signature));
  LaunchRecord record;
  record.recipe = recipe->name;
  record.device = launch.device;
  record.shape = launch.shape;
  if (launch.space != nullptr) {
    describe_space(launch, *launch.space, record);
  } else if (launch.found.kernel == nullptr) {
    record.reason = "empty: no launch";
  } else {
    record.shape_class = ShapeClass::strided;
    record.reason = fmt::format("strided: the {} template serves every layout", recipe->family);
  }
  if (launch.found.kernel != nullptr) describe_kernel(launch, recipe, record);
  for (std::vector<LaunchRecord>* records : *thread_options().traces) records->push_back(record);
}

}  // namespace kiln::launch

namespace kiln {

std::string_view to_string(ShapeClass shape_class) {
  constexpr std::string_view names[] = {"empty", "scalar", "contiguous", "strided"};
  return names[static_cast<int>(shape_class)];
}

std::string_view to_string(KernelOrigin origin) {
  constexpr std::string_view names[] = {"none", "memory", "bundle", "disk", "compiled"};
  return names[static_cast<int>(origin)];
}

LaunchTrace::LaunchTrace() {
  auto*& traces = launch::thread_options().traces;
  if (traces == nullptr) traces = new std::vector<std::vector<LaunchRecord>*>;
  traces->push_back(&records_);
}

LaunchTrace::~LaunchTrace() {
  auto*& traces = launch::thread_options().traces;
  if (traces == nullptr) return;
  std::erase(*traces, &records_);
  if (traces->empty()) delete std::exchange(traces, nullptr);
}

GeneralKernelsGuard::GeneralKernelsGuard()
    : previous_(std::exchange(launch::thread_options().general_only, true)) {}

GeneralKernelsGuard::~GeneralKernelsGuard() { launch::thread_options().general_only = previous_; }

}  // namespace kiln
