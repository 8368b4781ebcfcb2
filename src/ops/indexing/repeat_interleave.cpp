#include "backends/capture_stream.h"
#include "kiln/creation.h"
#include "kiln/elementwise.h"
#include "kiln/indexing.h"
#include "ops/indexing/passes.h"
#include "ops/indexing/selection.h"

namespace kiln {
namespace {

constexpr OpName interleave_op = "repeat_interleave";

void check_counts(const Tensor& repeats) {
  if (impl(repeats, interleave_op).dtype != int64 && repeats.dtype() != int32)
    fail(interleave_op, "the counts must be int64 or int32, got {}", repeats.dtype());
  if (repeats.dim() > 1)
    fail(interleave_op, "the counts must be 0-dim or 1-dim, got shape {}", repeats.shape());
}

/// Marks where each element's copies end. The marks up to a place then count the elements before it.
Tensor source_positions(const Tensor& counts) {
  backend::refuse_capture(interleave_op,
                          "the size of its result depends on the counts; give one number for all");
  const Tensor ends = counts.cumsum(0);
  // Counts that are not negative make a negative sum only by overflowing.
  if ((minimum(counts, ends) < 0).any().item<bool>()) {
    const auto least = counts.min().item<std::int64_t>();
    if (least < 0) fail(interleave_op, "counts cannot be negative, got {}", least);
    fail(interleave_op, "the sum of the counts overflows 64 bits");
  }
  const auto total = counts.sum().item<std::int64_t>();
  const Tensor marks =
      allocate(interleave_op, checked_add(interleave_op, total, 1), int64, counts.device()).zero_();
  ops::add_to_selected(interleave_op, ops::scatter_add_definition, marks,
                       ops::Selection::along(0, ends.shape()), {ends}, 1);
  return marks.narrow(0, 0, total).cumsum_(0);
}

Tensor repeat_evenly(const Tensor& input, int dim, std::int64_t count) {
  if (count < 0) fail(interleave_op, "counts cannot be negative, got {}", count);
  Dims shape = input.shape();
  shape[dim] = checked_multiply(interleave_op, shape[dim], count);
  checked_numel(interleave_op, shape);
  const ops::Lines lines(input.shape(), dim);
  return input.reshape({lines.outer, lines.length, 1, lines.inner})
      .expand({lines.outer, lines.length, count, lines.inner})
      .clone({.memory_format = contiguous_format})
      .view(shape);
}

}  // namespace

Tensor repeat_interleave(const Tensor& repeats) {
  check_counts(repeats);
  if (repeats.dim() == 0) fail(interleave_op, "without an input the counts must be 1-dim, got shape []");
  return source_positions(repeats).to(repeats.dtype());
}

Tensor Tensor::repeat_interleave(const Operand& repeats, std::optional<std::int64_t> dim) const {
  const TensorImpl& self = impl(*this, interleave_op);
  if (dim && self.rank() == 0) fail(interleave_op, "a 0-dim tensor has no dimension {}", *dim);
  const int along = dim ? wrap_dim(interleave_op, *dim, self.rank()) : 0;
  const Tensor input = dim ? *this : reshape(self.numel);
  if (repeats.is_absent()) fail(interleave_op, "expected a count or a tensor of counts, got nothing");
  if (repeats.is_number()) {
    if (repeats.number().is_floating_point())
      fail(interleave_op, "the count must be an integer, got {}", repeats.number());
    return repeat_evenly(input, along, repeats.number().to<std::int64_t>());
  }

  const Tensor& counts = repeats.tensor();
  check_counts(counts);
  const std::int64_t size = input.size(along);
  if (counts.numel() != 1 && counts.numel() != size)
    fail(interleave_op, "expected one count, or one for each of the {} elements, got {}", size,
         counts.numel());
  return input.index_select(along, source_positions(counts.to(self.device).expand(size)));
}

}  // namespace kiln
