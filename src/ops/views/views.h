#pragma once

#include "autograd/history.h"

namespace kiln::ops {

/// A view whose derivative is `undo(grad)`.
template <class Undo>
Tensor view_of(OpName op, const Tensor& source, const Dims& shape, const Dims& strides, std::int64_t offset,
               const Undo& undo) {
  Tensor result = make_view(op, source, shape, strides, offset);
  if (tracks(source))
    record(op, {source}, {result}, {},
           [undo](const Backward& backward) -> Gradients { return {undo(backward.grad())}; });
  return result;
}

/// Runs `make`, which only checks its arguments and makes views, so that a refusal names `op` first.
template <class Make>
auto on_behalf_of(OpName op, const Make& make) {
  try {
    return make();
  } catch (const Error& error) {
    fail(op, "{}", error.what());
  }
}

/// `length` elements along a dimension, `step` apart. Nothing is checked or recorded.
Tensor part_of(OpName op, const Tensor& source, int dim, std::int64_t start, std::int64_t length,
               std::int64_t step = 1);

}  // namespace kiln::ops
