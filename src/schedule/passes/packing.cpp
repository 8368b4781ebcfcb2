// Gives products and convolutions their fixed weights in the order in which the CPU's kernels read them. The
// packing is recorded as a step like any other, which `compute_constants` then runs once.

#include "launch/steps/convolution_work.h"
#include "launch/steps/product_work.h"
#include "schedule/constants.h"
#include "schedule/passes.h"

namespace kiln::schedule {
namespace {

using launch::ConvolutionWork;
using launch::ProductWork;

/// The step then no longer reads the original, which may leave memory.
template <class SomeWork>
void use_packed(Step& step, const SomeWork& work, int operand, const Place& packed) {
  auto changed = std::make_shared<SomeWork>(work);
  changed->is_packed = true;
  step.work = std::move(changed);
  step.operands[operand] = packed;
}

std::vector<Step> pack_for(Plan& plan, Step& step, const ProductWork& work) {
  Place packed;
  std::vector<Step> packing = plan.record(step, [&] {
    const Tensor weight = plan.recording.tensor_at(step.operands[ProductWork::b]);
    launch::Matrices matrices = work.product.b;
    matrices.tensor = &weight;
    packed = plan.recording.place_of(pack_weight(work.kernels, matrices));
  });
  if (packed.is_absent) return {};
  use_packed(step, work, ProductWork::b, packed);
  return packing;
}

std::vector<Step> pack_for(Plan& plan, Step& step, const ConvolutionWork& work) {
  Place packed;
  std::vector<Step> packing = plan.record(step, [&] {
    const Tensor weight = plan.recording.tensor_at(step.operands[ConvolutionWork::second]);
    packed = plan.recording.place_of(
        pack_convolution_weight(work.kernels, work.convolution, weight, work.allows_winograd));
  });
  if (packed.is_absent) return {};
  use_packed(step, work, ConvolutionWork::second, packed);
  return packing;
}

}  // namespace

void pack_weights(Plan& plan) {
  if (plan.is_for_gpu()) return;
  const ConstantPart constant(plan);
  std::vector<std::pair<int, std::vector<Step>>> added;
  for (int i = 0; i < plan.step_count(); ++i) {
    Step& step = plan.steps()[i];
    if (constant.steps[i]) continue;
    std::vector<Step> packing;
    if (const auto* work = step.bare<ProductWork>();
        work != nullptr && constant.has(step.operands[ProductWork::b]))
      packing = pack_for(plan, step, *work);
    if (const auto* work = step.bare<ConvolutionWork>();
        work != nullptr && work->is_forward() && constant.has(step.operands[ConvolutionWork::second]))
      packing = pack_for(plan, step, *work);
    if (packing.empty()) continue;
    plan.changed([&] { return fmt::format("made a [{}]", name_of(step)); });
    added.emplace_back(i, std::move(packing));
  }
  plan.rebuild(std::move(added));
}

}  // namespace kiln::schedule
