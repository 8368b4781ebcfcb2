// Which values a tensor has, and how often.

#include "backends/capture_stream.h"
#include "kiln/creation.h"
#include "kiln/elementwise.h"
#include "kiln/indexing.h"
#include "ops/indexing/advanced.h"
#include "ops/indexing/passes.h"
#include "ops/indexing/selection.h"

namespace kiln {
namespace {

/// Stable sorts by each column, from the last to the first, order the rows as a dictionary does.
Tensor dictionary_order(const Tensor& rows, Tensor order) {
  for (std::int64_t column = rows.size(1) - 1; column >= 0; --column)
    order = order.take(rows.select(1, column).index_select(0, order).argsort());
  return order;
}

UniqueResult first_of_runs(OpName op, const Tensor& input, const UniqueOptions& options, bool sorts) {
  const TensorImpl& self = impl(input, op);
  backend::refuse_capture(op, "the size of its result depends on the data");
  if (options.dim && self.rank() == 0) fail(op, "a 0-dim tensor has no dimension {}", *options.dim);
  const int dim = options.dim ? wrap_dim(op, *options.dim, self.rank()) : 0;
  const Tensor source = options.dim ? input : input.flatten();
  const ops::Lines lines(source.shape(), dim);
  const std::int64_t count = lines.length;
  Tensor rows = source.detach().movedim(dim, 0).reshape({count, lines.outer * lines.inner});
  Tensor order = arange(0, count, 1, {.dtype = int64, .device = self.device});
  if (sorts) {
    order = dictionary_order(rows, order);
    rows = rows.index_select(0, order);
  }
  const Tensor starts_run = ones(count, {.dtype = bool_, .device = self.device});
  starts_run.slice(0, 1).copy_((rows.slice(0, 1) != rows.slice(0, 0, -1)).any(1));
  const Tensor starts = ops::nonzero_positions(op, starts_run);

  UniqueResult result;
  result.values = source.index_select(dim, order.take(starts));
  if (options.return_inverse) {
    result.inverse = empty_like(order).scatter_(0, order, starts_run.cumsum(0).sub_(1));
    if (!options.dim) result.inverse = result.inverse.view(self.shape);
  }
  if (options.return_counts) result.counts = pad(starts, {0, 1}, "constant", count).slice(0, 1) - starts;
  return result;
}

}  // namespace

UniqueResult unique(const Tensor& input, const UniqueOptions& options) {
  return first_of_runs("unique", input, options, true);
}

UniqueResult unique_consecutive(const Tensor& input, const UniqueOptions& options) {
  return first_of_runs("unique_consecutive", input, options, false);
}

Tensor bincount(const Tensor& input, const Tensor& weights, std::int64_t minlength) {
  constexpr OpName op = "bincount";
  const TensorImpl& self = impl(input, op);
  if (self.rank() != 1 || is_floating_point(self.dtype) || self.dtype == bool_)
    fail(op, "expected a vector of integers, got {} {}", self.dtype, self.shape);
  if (minlength < 0) fail(op, "minlength cannot be negative, got {}", minlength);
  if (weights.defined() && (weights.shape() != self.shape || weights.device() != self.device)) {
    fail(op, "the weights must have the input's shape {} and device {}, got {} and {}", self.shape,
         self.device, weights.shape(), weights.device());
  }
  backend::refuse_capture(op, "the size of its result depends on the data");

  const Tensor bins = input.to(int64);
  // With a zero added, an empty input has extremes too.
  const Tensor extended = pad(bins, {0, 1});
  const auto least = extended.min().item<std::int64_t>();
  if (least < 0) fail(op, "values cannot be negative, got {}", least);
  const std::int64_t needed = checked_add(op, extended.max().item<std::int64_t>(), self.numel == 0 ? 0 : 1);

  // A float32 sum that grows one term at a time would lose its digits.
  const Tensor terms = weights.defined() ? weights.to(float64) : Tensor();
  const Tensor sums =
      allocate(op, std::max(needed, minlength), terms.defined() ? float64 : int64, self.device).zero_();
  ops::add_to_selected(op, ops::scatter_add_definition, sums, ops::Selection::along(0, self.shape), {bins},
                       terms.defined() ? Operand(terms) : Operand(1));
  return weights.defined() && weights.dtype() == float32 ? sums.to(float32) : sums;
}

}  // namespace kiln
