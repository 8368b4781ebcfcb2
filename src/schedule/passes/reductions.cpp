// Joins a reduction with the maps that compute its elements, and with those that work on its results. The
// elements are the same, but other operands can make the kernel add them in another order.

#include "schedule/loops.h"
#include "schedule/merge.h"
#include "schedule/passes.h"

namespace kiln::schedule {

void fuse_reductions(Plan& plan) {
  Merger merger(plan);
  for (int i = 0; i < plan.step_count(); ++i) {
    if (!may_join(plan, plan.steps()[i])) continue;
    plan.steps()[i].loop->reduced ? merger.absorb_producers(i) : merger.absorb_reduction(i);
  }
  merger.finish();
}

}  // namespace kiln::schedule
