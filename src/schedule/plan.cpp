#include "schedule/plan.h"

#include <algorithm>
#include <utility>

#include "kiln/autograd.h"
#include "launch/steps/joined.h"
#include "launch/warm/dry_run.h"

namespace kiln::schedule {

bool Plan::is_for_gpu() const { return device().is_cuda() || launch::DryRun::is_for_gpu(); }

std::vector<Step> Plan::record(const Step& model, const std::function<void()>& operations) {
  const NoGradGuard no_grad;
  const bool is_general = model.is_general;
  recording.origin = model.origin;
  // The list may move while it grows, and the callers hold references into it.
  std::vector<Step> recorded;
  std::swap(recorded, steps());
  try {
    const std::size_t known = recording.buffers.size();
    Capture capture(device(), &recording);
    capture.run(operations);
    // Only the capture holds what the operations made on the host.
    for (std::size_t i = known; i < recording.buffers.size(); ++i) {
      if (Storage* storage = recording.buffers[i].storage)
        recording.set_memory(static_cast<int>(i), launch::hold(*storage));
    }
  } catch (...) {
    std::swap(recorded, steps());
    throw;
  }
  std::swap(recorded, steps());
  for (Step& step : recorded) step.is_general = is_general;
  return recorded;
}

void Plan::rebuild(std::vector<std::pair<int, std::vector<Step>>> added) {
  if (added.empty()) {
    std::erase_if(steps(), [](const Step& step) { return step.is_removed(); });
    return;
  }
  std::stable_sort(added.begin(), added.end(),
                   [](const auto& a, const auto& b) { return a.first < b.first; });
  std::vector<Step> all;
  all.reserve(steps().size() + 2 * added.size());
  auto next = added.begin();
  for (int i = 0; i <= step_count(); ++i) {
    for (; next != added.end() && next->first == i; ++next)
      std::move(next->second.begin(), next->second.end(), std::back_inserter(all));
    if (i < step_count() && !steps()[i].is_removed()) all.push_back(std::move(steps()[i]));
  }
  steps() = std::move(all);
}

std::string name_of(const Step& step) {
  if (!step.loop) return step.work->name();
  std::string parts = launch::names_of_parts(*step.loop);
  if (!step.work) return parts;
  return step.loop_is_prologue ? parts + ", then " + step.work->name()
                               : step.work->name() + ", then " + parts;
}

}  // namespace kiln::schedule
