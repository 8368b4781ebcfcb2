// The lower of the middle elements, or NaN if there is one.

#include <cmath>

#include "kiln/creation.h"
#include "kiln/elementwise.h"
#include "kiln/reductions.h"
#include "ops/indexing/sort.h"
#include "ops/reductions/reduction.h"

namespace kiln {
namespace {

constexpr OpName median_op = "median";

void check_has_median(const Tensor& input) {
  if (impl(input, median_op).dtype == bool_)
    fail(median_op, "bool is not supported; convert to an integer dtype");
}

/// With `dim` kept. The input has a dimension, and nothing is recorded.
Tensor median_positions(const Tensor& input, int dim) {
  const Tensor x = alias(input);
  const std::int64_t middle = (x.size(dim) - 1) / 2;
  const Tensor positions = ops::position_of_rank(median_op, x, dim, middle);
  if (!x.is_floating_point()) return positions.clone();
  const auto [greatest, first_nan] = x.max(dim, true);
  return where(greatest.isnan(), first_nan, positions);
}

}  // namespace

ValuesIndices median(const Tensor& input, std::int64_t dim, bool keepdim) {
  check_has_median(input);
  const ops::Reduction reduction(median_op, input, dim, keepdim);
  reduction.require_elements(median_op);
  const int along = wrap_dim(median_op, dim, impl(input).rank());
  const Tensor lines = input.dim() == 0 ? input.unsqueeze(0) : input;
  const Tensor positions = median_positions(lines, along);
  const Tensor values = lines.gather(along, positions);
  if (keepdim && input.dim() != 0) return {values, positions};
  return {values.squeeze(along), positions.squeeze(along)};
}

Tensor median(const Tensor& input) {
  check_has_median(input);
  const ops::Reduction reduction(median_op, input, {}, false);
  const bool is_nan = input.numel() == 0 && input.is_floating_point();
  Tensor result = is_nan ? full({}, NAN, {.dtype = input.dtype(), .device = input.device()})
                         : alias(median(alias(input).flatten(), 0).values);
  ops::share_among_equals(median_op, reduction, input, result, true);
  return result;
}

}  // namespace kiln
