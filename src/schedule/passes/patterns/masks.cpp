#include "schedule/passes/patterns/masks.h"

#include <limits>

#include "core/element.h"
#include "kiln/creation.h"
#include "kiln/elementwise.h"

namespace kiln::schedule {
namespace {

using Kind = Masking::Kind;

/// A score that is replaced with this has no weight beside one that is not.
constexpr double hiding_score = -1e8;
/// Adding a score to this leaves it as it is, so the kernel may add it in place of replacing the score.
constexpr double absorbing_score = -1e30;
constexpr double minus_infinity = -std::numeric_limits<double>::infinity();

/// A row that keeps a score hides the others outright, which lets the kernel skip them. In any other row all
/// the scores are equal.
Tensor mask_of_one_fill(const Tensor& is_seen, double fill, bool gives_zeros, DType dtype) {
  if (fill == minus_infinity && gives_zeros) return is_seen;
  const double equal =
      fill == minus_infinity ? std::numeric_limits<double>::quiet_NaN() : -largest_finite(dtype);
  const Tensor hidden = full({}, minus_infinity, {.dtype = dtype, .device = is_seen.device()});
  return where(is_seen, 0, where(is_seen.any(-1, true), hidden, equal));
}

}  // namespace

std::string_view obstacle_to_masking(std::span<const Masking> maskings) {
  for (const Masking& masking : maskings) {
    if (masking.kind != Kind::adds &&
        !(masking.number <= (maskings.size() == 1 ? hiding_score : absorbing_score)))
      return "the number that replaces its masked scores is not low enough to hide them";
  }
  return {};
}

Tensor record_mask(const launch::Recording& recording, std::span<const Masking> maskings, bool gives_zeros,
                   DType dtype) {
  Tensor sum;
  for (const auto& [kind, value, number] : maskings) {
    const Tensor mask = recording.tensor_at(without_repeats(value.place));
    if (kind == Kind::adds) {
      const Tensor term = number == 1 ? mask.to(dtype) : mask.to(dtype) * number;
      sum = sum.defined() ? sum + term : term;
    } else if (maskings.size() == 1) {
      return mask_of_one_fill(kind == Kind::fills_unless ? mask : mask.logical_not(), number, gives_zeros,
                              dtype);
    } else {
      if (!sum.defined()) sum = zeros({}, {.dtype = dtype, .device = recording.device});
      sum = kind == Kind::fills_where ? where(mask, number, sum) : where(mask, sum, number);
    }
  }
  // The second term is 0, or NaN for a row that is all -inf.
  return !sum.defined() || gives_zeros ? sum : sum + sum.amax(-1, true) * 0;
}

}  // namespace kiln::schedule
