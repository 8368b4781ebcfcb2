// Joins elementwise loops, with the views between them, so that their intermediate results stay in registers.

#include "schedule/loops.h"
#include "schedule/merge.h"
#include "schedule/passes.h"

namespace kiln::schedule {

void fuse_maps(Plan& plan) {
  Merger merger(plan);
  const auto is_map = [&](int i) {
    return may_join(plan, plan.steps()[i]) && !plan.steps()[i].loop->reduced;
  };
  for (int i = 0; i < plan.step_count(); ++i) {
    if (is_map(i)) merger.absorb_producers(i);
  }
  merger.finish();

  // Only now, since a loop with more results is harder to join into the next.
  Merger siblings(plan);
  for (int i = 0; i < plan.step_count(); ++i) {
    if (is_map(i)) siblings.absorb_sibling(i);
  }
  plan.rebuild();
}

}  // namespace kiln::schedule
