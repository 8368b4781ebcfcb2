// New tensors of which one view holds given values: the inverses of select, slice, diagonal and as_strided.

#include <algorithm>

#include "kiln/shapes.h"
#include "ops/tensor/copies.h"
#include "ops/tensor/overwrite.h"
#include "ops/views/views.h"

namespace kiln {
namespace {

/// Before anything is copied.
template <class Take>
void check_part(OpName op, const Tensor& input, const Tensor& src, const Take& take) {
  impl(input, op);
  const Dims shape = ops::on_behalf_of(op, [&] { return take(alias(input)).shape(); });
  if (impl(src, op).shape != shape)
    fail(op, "src must have the shape {} of the part that it replaces, got {}", shape, src.shape());
}

template <class Take>
Tensor with_part(OpName op, const Tensor& input, const Tensor& src, const Take& take) {
  check_part(op, input, src, take);
  Tensor result = alias(input).clone();
  ops::copy_into(take(result), src);
  if (!ops::tracks(input, src)) return result;
  ops::record(op, {input, src}, {result}, {}, [take](const ops::Backward& backward) -> ops::Gradients {
    Tensor rest;
    if (backward.needs(0)) {
      rest = backward.grad().clone();
      take(rest).zero_();
    }
    return {rest, take(backward.grad())};
  });
  return result;
}

Tensor on_diagonal(OpName op, const Tensor& input, std::int64_t offset, std::int64_t dim1,
                   std::int64_t dim2) {
  const TensorImpl& self = impl(input, op);
  if (self.rank() == 0) fail(op, "expected at least one dimension, got a 0-dim tensor");
  const int rows = wrap_dim(op, dim1, self.rank() + 1);
  const int columns = wrap_dim(op, dim2, self.rank() + 1);
  if (rows == columns) fail(op, "dim1 {} and dim2 {} are the same dimension", dim1, dim2);
  const std::int64_t side =
      checked_add(op, self.shape.back(), checked_multiply(op, offset, offset < 0 ? -1 : 1));
  Dims shape = self.shape;
  shape.erase(self.rank() - 1);
  shape.insert(std::min(rows, columns), side);
  shape.insert(std::max(rows, columns), side);
  Tensor result = allocate(op, shape, self.dtype, self.device).zero_();
  ops::copy_into(result.diagonal(offset, rows, columns), input);
  if (!ops::tracks(input)) return result;
  ops::record(op, {input}, {result}, {}, [=](const ops::Backward& backward) -> ops::Gradients {
    return {backward.grad().diagonal(offset, rows, columns)};
  });
  return result;
}

}  // namespace

Tensor select_scatter(const Tensor& input, const Tensor& src, std::int64_t dim, std::int64_t index) {
  return with_part("select_scatter", input, src,
                   [=](const Tensor& whole) { return whole.select(dim, index); });
}

Tensor slice_scatter(const Tensor& input, const Tensor& src, std::int64_t dim,
                     std::optional<std::int64_t> start, std::optional<std::int64_t> end, std::int64_t step) {
  return with_part("slice_scatter", input, src,
                   [=](const Tensor& whole) { return whole.slice(dim, start, end, step); });
}

Tensor diagonal_scatter(const Tensor& input, const Tensor& src, std::int64_t offset, std::int64_t dim1,
                        std::int64_t dim2) {
  return with_part("diagonal_scatter", input, src,
                   [=](const Tensor& whole) { return whole.diagonal(offset, dim1, dim2); });
}

Tensor as_strided_scatter(const Tensor& input, const Tensor& src, const Dims& size, const Dims& stride,
                          std::optional<std::int64_t> storage_offset) {
  constexpr OpName op = "as_strided_scatter";
  const std::int64_t offset = storage_offset.value_or(impl(input, op).offset);
  const auto take = [&](const Tensor& whole) { return whole.as_strided(size, stride, offset); };
  check_part(op, input, src, take);
  // The strides address the input's storage, so it is the storage that is copied.
  const Tensor memory = input.as_strided(input.storage_numel(), 1, 0).clone();
  ops::overwrite(op, take(memory), src);
  return memory.as_strided(input.shape(), input.stride(), input.storage_offset());
}

Tensor diag_embed(const Tensor& input, std::int64_t offset, std::int64_t dim1, std::int64_t dim2) {
  return on_diagonal("diag_embed", input, offset, dim1, dim2);
}

Tensor diag(const Tensor& input, std::int64_t diagonal) {
  const int rank = impl(input, "diag").rank();
  if (rank == 1) return on_diagonal("diag", input, diagonal, 0, 1);
  if (rank != 2) fail("diag", "expected a vector or a matrix, got shape {}", input.shape());
  return input.diagonal(diagonal).clone({.memory_format = contiguous_format});
}

}  // namespace kiln
