#include "schedule/passes/patterns/search.h"

#include <utility>

#include "schedule/passes.h"

namespace kiln::schedule {

void Search::replace(int step, std::vector<Step> steps, std::string_view found) {
  plan.changed([&] { return fmt::format("found {}", found); });
  is_replaced_[step] = true;
  added_.emplace_back(step, std::move(steps));
}

void Search::refuse(std::string_view found, std::string_view obstacle) {
  plan.note([&] { return fmt::format("left {} as it is: {}", found, obstacle); });
}

bool Search::apply() {
  if (added_.empty()) return false;
  for (const auto& each : added_) plan.steps()[each.first] = {};
  plan.rebuild(std::move(added_));
  // The steps that go are part of the changes that were counted.
  const int changes = plan.changes;
  const bool explains = std::exchange(plan.explains, false);
  drop_dead_work(plan);
  // Each layer's attention has recorded the same mask.
  drop_repeats(plan);
  plan.changes = changes;
  plan.explains = explains;
  return true;
}

}  // namespace kiln::schedule
