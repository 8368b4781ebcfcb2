// Copies that put elements in other places. Each is the copy kernel on another layout.

#include <algorithm>

#include "core/capture.h"
#include "core/promotion.h"
#include "kiln/shapes.h"
#include "launch/call.h"
#include "ops/tensor/copies.h"
#include "ops/tensor/copy_all.h"
#include "ops/views/views.h"

namespace kiln {
namespace {

using ops::Backward;
using ops::Gradients;

/// The partial sums of a half type stay in float32; the engine rounds the last one.
Tensor sum_repeats(Tensor grad, const Dims& repeats, const Dims& sizes) {
  std::int64_t outer = 1;
  Dims shape = grad.shape();
  for (int d = 0; d < repeats.size(); outer *= sizes[d++]) {
    if (repeats[d] == 1) continue;
    shape[d] = sizes[d];
    std::int64_t inner = 1;
    for (int later = d; later < shape.size(); ++later) inner *= shape[later];
    grad = grad.reshape({outer, repeats[d], inner})
               .sum(1, false, {.dtype = compute_dtype(grad.dtype())})
               .view(shape);
  }
  return grad;
}

Tensor repeated(OpName op, const Tensor& source, const Dims& repeats) {
  const TensorImpl& self = impl(source, op);
  const int lead = repeats.size() - self.rank();
  if (lead < 0) fail(op, "shape {} needs at least {} counts, got {}", self.shape, self.rank(), repeats);
  Dims sizes = repeats;
  Dims shape = repeats;
  for (int d = 0; d < repeats.size(); ++d) {
    if (repeats[d] < 0) fail(op, "counts cannot be negative, got {}", repeats);
    sizes[d] = d < lead ? 1 : self.shape[d - lead];
    shape[d] = checked_multiply(op, repeats[d], sizes[d]);
  }
  Tensor result = allocate(op, shape, self.dtype, self.device);

  // Each dimension of the result is two: which repeat, and where in it.
  Dims space;
  Dims from;
  Dims to;
  for (int d = 0; d < shape.size(); ++d) {
    const std::int64_t step = impl(result).strides[d];
    space.push_back(shape[d] == 0 ? 0 : repeats[d]);
    from.push_back(0);
    to.push_back(sizes[d] * step);
    space.push_back(sizes[d]);
    from.push_back(d < lead ? 0 : self.strides[d - lead]);
    to.push_back(step);
  }
  launch::Call(ops::copy_definition, self.device)
      .input(source, {&space, &from})
      .output(result, {&space, &to})
      .map(space);
  if (ops::tracks(source)) {
    ops::record(op, {source}, {result}, {},
                [repeats, sizes, original = self.shape](const Backward& backward) -> Gradients {
                  return {sum_repeats(backward.grad(), repeats, sizes).reshape(original)};
                });
  }
  return result;
}

/// PyTorch lets a tensor of shape [0] join tensors of any shape.
bool is_skipped(const Tensor& tensor) { return tensor.dim() == 1 && tensor.numel() == 0; }

Dims joined_shape(OpName op, TensorList tensors, const Tensor& model, int dim) {
  Dims shape = model.shape();
  shape[dim] = 0;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    if (is_skipped(tensors[i])) continue;
    Dims expected = shape;
    if (tensors[i].dim() == shape.size()) expected[dim] = tensors[i].shape()[dim];
    if (tensors[i].shape() != expected) {
      fail(op, "shapes must match except in dimension {}, but tensor {} has shape {} and another {}", dim, i,
           tensors[i].shape(), model.shape());
    }
    shape[dim] = checked_add(op, shape[dim], expected[dim]);
  }
  return shape;
}

void copy_parts(OpName op, const Tensor& result, TensorList tensors, int dim) {
  // A capture needs each copy by itself, so that a schedule can have its source written in place instead.
  const bool at_once = result.is_cuda() && Capture::active() == nullptr;
  std::vector<ops::CopyPair> pairs;
  const Dims& strides = result.stride();
  std::int64_t start = 0;
  for (const Tensor& tensor : tensors) {
    const Dims& part = tensor.shape();
    if (at_once && tensor.numel() != 0) {
      pairs.push_back({alias(op, result, part, strides, start * strides[dim], result.dtype()), tensor});
    } else {
      launch::Call(ops::copy_definition, result.device())
          .input(tensor)
          .output(result, {&part, &strides}, start * strides[dim])
          .map(part);
    }
    start += is_skipped(tensor) ? 0 : part[dim];
  }
  if (at_once) ops::copy_all(pairs);
}

Tensor joined(OpName op, TensorList tensors, std::int64_t given_dim) {
  if (tensors.empty()) fail(op, "expected at least one tensor");
  const Tensor* model = tensors.data();
  DType dtype = impl(*model, op).dtype;
  bool all_channels_last = true;
  for (const Tensor& tensor : tensors) {
    const TensorImpl& each = impl(tensor, op);
    if (each.rank() == 0)
      fail(op, "tensor {} is 0-dim, so it has no dimension to join along; use stack",
           &tensor - tensors.data());
    if (each.device != model->device())
      fail(op, "expected all tensors on one device, got {} and {}", model->device(), each.device);
    if (is_skipped(*model)) model = &tensor;
    dtype = promote_types(dtype, each.dtype);
    all_channels_last &= resembles_channels_last(each.shape, each.strides);
  }
  const int dim = is_skipped(*model) ? 0 : wrap_dim(op, given_dim, impl(*model).rank());
  const Dims shape = joined_shape(op, tensors, *model, dim);
  Tensor result = allocate_strided(
      shape, format_strides(op, shape, all_channels_last ? channels_last : contiguous_format), dtype,
      model->device());

  copy_parts(op, result, tensors, dim);
  if (!ops::tracks_any(tensors)) return result;

  std::vector<std::optional<std::int64_t>> lengths;
  for (const Tensor& tensor : tensors)
    lengths.push_back(is_skipped(tensor) ? std::nullopt : std::optional(tensor.size(dim)));
  ops::record(op, tensors, {result}, {}, [dim, lengths](const Backward& backward) {
    Gradients grads;
    std::int64_t first = 0;
    for (const std::optional<std::int64_t>& length : lengths) {
      const Tensor part = backward.grad().narrow(dim, first, length.value_or(0));
      grads.push_back(length ? part : part.reshape(0));
      first += length.value_or(0);
    }
    return grads;
  });
  return result;
}

/// Joins the views that `raise` makes.
Tensor joined_as(OpName op, TensorList tensors, Tensor (*raise)(const Tensor&), std::int64_t dim) {
  std::vector<Tensor> raised;
  for (const Tensor& tensor : tensors) raised.push_back(ops::on_behalf_of(op, [&] { return raise(tensor); }));
  return joined(op, raised, dim);
}

Tensor as_columns(const Tensor& tensor) {
  return tensor.dim() < 2 ? atleast_1d(tensor).unsqueeze(1) : tensor;
}

Tensor rolled(const Tensor& source, std::int64_t shift, int dim) {
  const std::int64_t size = source.size(dim);
  const std::int64_t moved = size == 0 ? 0 : (shift % size + size) % size;
  return joined("roll", {source.narrow(dim, size - moved, moved), source.narrow(dim, 0, size - moved)}, dim);
}

}  // namespace

Tensor Tensor::repeat(const Dims& repeats) const { return repeated("repeat", *this, repeats); }

Tensor Tensor::tile(const Dims& dims) const {
  Dims repeats = dims;
  while (repeats.size() < impl(*this, "tile").rank()) repeats.insert(0, 1);
  return repeated("tile", *this, repeats);
}

Tensor Tensor::flip(const Dims& dims) const {
  const TensorImpl& self = impl(*this, "flip");
  const DimMask mask = dim_mask("flip", dims, self.rank());
  Dims strides = self.strides;
  std::int64_t last = 0;
  for (int d = 0; d < self.rank(); ++d) {
    if (!has_dim(mask, d)) continue;
    last += (self.shape[d] - 1) * strides[d];
    strides[d] = -strides[d];
  }
  Tensor result = allocate_like(*this, self.dtype);
  launch::Call(ops::copy_definition, self.device)
      .input(*this, {&self.shape, &strides}, last)
      .output(result)
      .map(self.shape);
  if (ops::tracks(*this)) {
    ops::record("flip", {*this}, {result}, {},
                [dims](const Backward& backward) -> Gradients { return {backward.grad().flip(dims)}; });
  }
  return result;
}

Tensor Tensor::roll(const Dims& shifts, const Dims& dims) const {
  constexpr OpName op = "roll";
  const int rank = impl(*this, op).rank();
  if (dims.empty() && shifts.size() == 1) return rolled(reshape(numel()), shifts[0], 0).view(shape());
  if (shifts.empty() || shifts.size() != dims.size())
    fail(op, "expected one shift for each dimension, got shifts {} and dims {}", shifts, dims);
  if (rank == 0) fail(op, "a 0-dim tensor has no dimension {}", dims[0]);
  Tensor result = *this;
  for (int i = 0; i < dims.size(); ++i) result = rolled(result, shifts[i], wrap_dim(op, dims[i], rank));
  return result;
}

Tensor rot90(const Tensor& input, std::int64_t k, const Dims& dims) {
  constexpr OpName op = "rot90";
  const int rank = impl(input, op).rank();
  if (rank < 2 || dims.size() != 2)
    fail(op, "expected two of the tensor's dimensions, got dims {} for shape {}", dims, input.shape());
  dim_mask(op, dims, rank);
  const std::int64_t turns = (k % 4 + 4) % 4;
  if (turns == 0) return input.clone({.memory_format = contiguous_format});
  if (turns == 2) return input.flip(dims);
  return input.flip(dims[turns == 1 ? 1 : 0]).transpose(dims[0], dims[1]);
}

Tensor cat(TensorList tensors, std::int64_t dim) { return joined("cat", tensors, dim); }

Tensor stack(TensorList tensors, std::int64_t dim) {
  constexpr OpName op = "stack";
  std::vector<Tensor> raised;
  for (const Tensor& tensor : tensors) {
    if (impl(tensor, op).shape != tensors[0].shape()) {
      fail(op, "expected tensors of one shape, got {} first and {} at position {}", tensors[0].shape(),
           tensor.shape(), raised.size());
    }
    if (tensor.dim() == max_rank) fail(op, "the result would have more than {} dimensions", max_rank);
    raised.push_back(tensor.unsqueeze(wrap_dim(op, dim, impl(tensor).rank() + 1)));
  }
  return joined(op, raised, dim);
}

Tensor hstack(TensorList tensors) {
  const bool has_rows = !tensors.empty() && impl(tensors[0], "hstack").rank() > 1;
  return joined_as("hstack", tensors, atleast_1d, has_rows ? 1 : 0);
}
Tensor vstack(TensorList tensors) { return joined_as("vstack", tensors, atleast_2d, 0); }
Tensor dstack(TensorList tensors) { return joined_as("dstack", tensors, atleast_3d, 2); }
Tensor column_stack(TensorList tensors) { return joined_as("column_stack", tensors, as_columns, 1); }

}  // namespace kiln
