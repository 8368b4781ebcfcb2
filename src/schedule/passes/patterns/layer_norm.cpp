// (x - mean(x)) / sqrt(variance + epsilon), where the variance is `var` with no correction, or the mean of
// the squared differences.

#include "schedule/passes/patterns/norms.h"

namespace kiln::schedule {
namespace {

/// The x of `x - mean(x)`.
std::optional<Reduced> centred_in(Match& match, const Value& value) {
  const Maker difference = match.maker_of(value);
  if (!difference.is("sub")) return std::nullopt;
  std::optional<Reduced> mean = mean_in(match, difference.arguments[1]);
  if (!mean || !match.are_same(mean->value, difference.arguments[0])) return std::nullopt;
  match.take(difference.step);
  return mean;
}

bool is_variance_of(Match& match, const Value& value, const Reduced& x) {
  const auto is_x = [&](const Reduced& other) {
    return other.dims == x.dims && match.are_same(other.value, x.value);
  };
  const auto is_centred_x = [&](const Value& other) {
    const std::optional<Reduced> centred = centred_in(match, other);
    return centred && is_x(*centred);
  };
  const Maker maker = match.maker_of(value);
  if (maker.is("var") || (maker.is("var_mean") && maker.output == 0)) {
    match.take(maker.step);
    return match.number_in(maker.arguments[1]) == static_cast<double>(length_of(x)) &&
           is_x({maker.arguments[0], maker.reduced});
  }
  const std::optional<Reduced> squares = mean_in(match, value);
  if (!squares || squares->dims != x.dims) return false;
  const std::optional<Value> difference = squared_in(match, squares->value);
  return difference && is_centred_x(*difference);
}

}  // namespace

void find_layer_norm(Search& search, int step) {
  Match match(search);
  const std::optional<Quotient> quotient = quotient_at(match, search.plan, step);
  if (!quotient) return;
  const std::optional<Reduced> x = centred_in(match, quotient->numerator);
  if (!x || !is_variance_of(match, quotient->variance, *x)) return;
  replace_norm(search, match, step, launch::RowOperation::layer_norm, *x, quotient->epsilon);
}

}  // namespace kiln::schedule
