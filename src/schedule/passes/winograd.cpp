// Lets the CPU's convolutions use Winograd's transform, which needs fewer products and rounds differently.

#include "launch/steps/convolution_work.h"
#include "schedule/passes.h"

namespace kiln::schedule {

void allow_winograd(Plan& plan) {
  if (plan.is_for_gpu()) return;
  for (Step& step : plan.steps()) {
    const auto* work = step.bare<launch::ConvolutionWork>();
    if (work == nullptr || work->convolution.kernel != backend::Extent{3, 3} ||
        work->convolution.stride != backend::Extent{1, 1})
      continue;
    auto changed = std::make_shared<launch::ConvolutionWork>(*work);
    changed->allows_winograd = true;
    step.work = std::move(changed);
    plan.changed(
        [&] { return fmt::format("let [{}] use the transform where it is quicker", name_of(step)); });
  }
}

}  // namespace kiln::schedule
