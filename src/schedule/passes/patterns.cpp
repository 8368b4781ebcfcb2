// Finds work that is spelled out in small steps, and records the operation that does it at once. Each pattern
// is a file in patterns/, and replaces only the last of its steps, which leaves the others dead.

#include "schedule/passes.h"
#include "schedule/passes/patterns/search.h"

namespace kiln::schedule {

void replace_patterns(Plan& plan) {
  // A layer norm holds an RMS norm, and attention that was spelled out may have grouped heads.
  constexpr void (*patterns[])(Search&, int) = {find_round_trip, find_layer_norm, find_rms_norm,
                                                find_attention, find_grouped_heads};
  std::optional<Search> search;
  for (const auto find : patterns) {
    if (!search) search.emplace(plan);
    for (int i = 0; i < plan.step_count(); ++i) find(*search, i);
    if (search->apply()) search.reset();
  }
}

}  // namespace kiln::schedule
