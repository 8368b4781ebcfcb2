// x / sqrt(mean(x * x) + epsilon)

#include "schedule/passes/patterns/norms.h"

namespace kiln::schedule {

void find_rms_norm(Search& search, int step) {
  Match match(search);
  const std::optional<Quotient> quotient = quotient_at(match, search.plan, step);
  if (!quotient) return;
  const std::optional<Reduced> squares = mean_in(match, quotient->variance);
  if (!squares) return;
  const std::optional<Value> x = squared_in(match, squares->value);
  if (!x || !match.are_same(*x, quotient->numerator)) return;
  replace_norm(search, match, step, launch::RowOperation::rms_norm, {quotient->numerator, squares->dims},
               quotient->epsilon);
}

}  // namespace kiln::schedule
