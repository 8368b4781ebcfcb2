// A half type that is widened and then narrowed again, as between two products of a model that is given a
// `dtype`. What is left is a plain copy, which `avoid_copies` can remove.

#include "core/promotion.h"
#include "ops/tensor/copies.h"
#include "schedule/passes/patterns/match.h"
#include "schedule/places.h"

namespace kiln::schedule {

void find_round_trip(Search& search, int step) {
  Plan& plan = search.plan;
  const Step& last = plan.steps()[step];
  if (!last.is_loop() || last.loop->definition->name != "copy") return;
  const Place& target = last.loop->outputs[0];
  Match match(search);
  const Maker narrowing = match.maker_at(step);
  if (target.dtype == compute_dtype(target.dtype) || !is_float_copy(narrowing, target.dtype) ||
      narrowing.arguments[0].place.dtype == target.dtype)
    return;
  const Value source = match.uncopied(narrowing.arguments[0]);
  if (source.place.dtype != target.dtype || !match.lasts_until(source, step + 1) || !never_repeats(target))
    return;
  const auto copy = [&] {
    ops::copy_into(plan.recording.tensor_at(target), plan.recording.tensor_at(source.place));
  };
  search.replace(step, plan.record(last, copy), "a conversion that undoes another");
}

}  // namespace kiln::schedule
