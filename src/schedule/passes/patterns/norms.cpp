#include "schedule/passes/patterns/norms.h"

#include <cmath>

namespace kiln::schedule {
namespace {

/// The value whose power of 1/2, or of -1/2, this is.
std::optional<Value> radicand_in(Match& match, const Value& value, bool is_inverse) {
  const Maker maker = match.maker_of(value);
  std::optional<Value> radicand;
  if (maker.is(is_inverse ? "rsqrt" : "sqrt") ||
      (maker.is("pow") && match.number_in(maker.arguments[1]) == (is_inverse ? -0.5 : 0.5))) {
    radicand = maker.arguments[0];
  } else if (maker.is("reciprocal") || (maker.is("div") && match.number_in(maker.arguments[0]) == 1.0)) {
    radicand = radicand_in(match, maker.arguments.back(), !is_inverse);
  } else if (is_float_copy(maker, value.place.dtype)) {
    radicand = radicand_in(match, maker.arguments[0], is_inverse);
  } else if (const std::optional<Scaled> scaled = match.scaled_by(maker); scaled && scaled->factor == 1) {
    // Python's `1 / x` is exported as a reciprocal times 1.
    radicand = radicand_in(match, scaled->value, is_inverse);
  }
  if (radicand) match.take(maker.step);
  return radicand;
}

Quotient with_epsilon(Match& match, const Value& numerator, const Value& radicand) {
  const Maker sum = match.maker_of(radicand);
  for (int i = 0; i < 2 && sum.is("add"); ++i) {
    const std::optional<double> epsilon = match.number_in(sum.arguments[i]);
    if (!epsilon || !(*epsilon >= 0 && std::isfinite(*epsilon))) continue;
    match.take(sum.step);
    return {numerator, sum.arguments[1 - i], *epsilon};
  }
  return {numerator, radicand};
}

}  // namespace

std::optional<Quotient> quotient_at(Match& match, const Plan& plan, int step) {
  const std::optional<Loop>& loop = plan.steps()[step].loop;
  if (!loop || (loop->definition->name != "mul" && loop->definition->name != "div")) return std::nullopt;
  const Maker maker = match.maker_at(step);
  const bool multiplies = maker.is("mul");
  for (int i = multiplies ? 0 : 1; i < 2 && (multiplies || maker.is("div")); ++i) {
    if (const std::optional<Value> radicand = radicand_in(match, maker.arguments[i], multiplies))
      return with_epsilon(match, maker.arguments[1 - i], *radicand);
  }
  return std::nullopt;
}

std::optional<Reduced> mean_in(Match& match, const Value& value) {
  const Maker maker = match.maker_of(value);
  const std::optional<Scaled> scaled = match.scaled_by(maker);
  const Maker total = scaled ? match.maker_of(scaled->value) : maker;
  if (!total.is(scaled ? "sum" : "mean") && (scaled || !total.is("var_mean") || total.output != 1))
    return std::nullopt;
  const Reduced mean{total.arguments[0], total.reduced};
  const double rounding = value.place.dtype == float64 ? 1e-15 : 1e-7;
  if (scaled && std::abs(scaled->factor * static_cast<double>(length_of(mean)) - 1) > rounding)
    return std::nullopt;
  match.take(maker.step);
  if (scaled) match.take(total.step);
  return mean;
}

std::optional<Value> squared_in(Match& match, const Value& value) {
  const Maker maker = match.maker_of(value);
  if (!maker.is("square") && !(maker.is("pow") && match.number_in(maker.arguments[1]) == 2.0) &&
      !(maker.is("mul") && match.are_same(maker.arguments[0], maker.arguments[1])))
    return std::nullopt;
  match.take(maker.step);
  return maker.arguments[0];
}

std::int64_t length_of(const Reduced& reduced) {
  const Dims& shape = reduced.value.place.shape;
  std::int64_t length = 1;
  for (int d = 0; d < shape.size(); ++d) length *= has_dim(reduced.dims, d) ? shape[d] : 1;
  return length;
}

}  // namespace kiln::schedule
