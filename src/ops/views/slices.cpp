// Views that show a part of a tensor.

#include <algorithm>

#include "autograd/strided_gradient.h"
#include "backends/capture_stream.h"
#include "kiln/creation.h"
#include "kiln/shapes.h"
#include "ops/views/views.h"

namespace kiln {
namespace {

/// More sections than elements are empty ones, which cost memory though the tensor has none.
constexpr std::int64_t max_empty_sections = 1 << 20;

int sliced_dim(OpName op, const Tensor& source, std::int64_t dim) {
  const int rank = impl(source, op).rank();
  if (rank == 0) fail(op, "cannot be applied to a 0-dim tensor");
  return wrap_dim(op, dim, rank);
}

/// Records `result = take(source)`, whose gradient is zero but for that part.
template <class Take>
Tensor record_part(OpName op, const Tensor& source, Tensor result, const Take& take) {
  if (!ops::tracks(source)) return result;
  ops::record(op, {source}, {result}, {},
              [take, shape = source.shape()](const ops::Backward& backward) -> ops::Gradients {
                const Tensor& grad = backward.grad();
                Tensor whole = zeros(shape, {.dtype = grad.dtype(), .device = grad.device()});
                take(whole).copy_(grad);
                return {whole};
              });
  return result;
}

Tensor recorded_slice(OpName op, const Tensor& source, int dim, std::int64_t start, std::int64_t length,
                      std::int64_t step) {
  const auto take = [=](const Tensor& whole) { return ops::part_of(op, whole, dim, start, length, step); };
  return record_part(op, source, take(source), take);
}

Tensor selected(OpName op, const Tensor& source, int dim, std::int64_t index) {
  const TensorImpl& self = impl(source);
  Dims shape = self.shape;
  Dims strides = self.strides;
  shape.erase(dim);
  strides.erase(dim);
  return ops::make_view(op, source, shape, strides, self.offset + index * self.strides[dim]);
}

/// One node for all the pieces, so that backward joins their gradients once.
std::vector<Tensor> record_pieces(OpName op, const Tensor& source, std::vector<Tensor> pieces, int dim,
                                  Tensor (*join)(TensorList, std::int64_t)) {
  if (!ops::tracks(source)) return pieces;
  ops::record(op, {source}, pieces, {}, [dim, join](const ops::Backward& backward) -> ops::Gradients {
    std::vector<Tensor> grads;
    for (std::size_t i = 0; i < backward.grads.size(); ++i) grads.push_back(ops::grad_or_zeros(backward, i));
    return {join(grads, dim)};
  });
  return pieces;
}

/// There is always a piece: `count` is at least 1.
std::vector<Tensor> equal_pieces(OpName op, const Tensor& source, int dim, std::int64_t size,
                                 std::int64_t count) {
  std::vector<Tensor> pieces;
  for (std::int64_t i = 0; i < count; ++i) {
    pieces.push_back(ops::part_of(op, source, dim, i * size, std::min(size, source.shape()[dim] - i * size)));
  }
  return record_pieces(op, source, std::move(pieces), dim, cat);
}

std::int64_t pieces_of(std::int64_t length, std::int64_t size) {
  return length == 0 ? 1 : (length - 1) / size + 1;
}

}  // namespace

Tensor ops::part_of(OpName op, const Tensor& source, int dim, std::int64_t start, std::int64_t length,
                    std::int64_t step) {
  const TensorImpl& self = impl(source);
  Dims shape = self.shape;
  Dims strides = self.strides;
  shape[dim] = length;
  // A step past the end is never taken, and could overflow.
  strides[dim] *= std::min(step, std::max<std::int64_t>(self.shape[dim], 1 << 16));
  return make_view(op, source, shape, strides, self.offset + start * self.strides[dim]);
}

Tensor Tensor::slice(std::int64_t dim, std::optional<std::int64_t> start, std::optional<std::int64_t> end,
                     std::int64_t step) const {
  const int at = sliced_dim("slice", *this, dim);
  if (step <= 0) fail("slice", "the step must be positive, got {}; use flip to reverse", step);
  const std::int64_t size = shape()[at];
  const auto bound = [size](std::int64_t i) {
    return std::clamp<std::int64_t>(i < 0 ? i + size : i, 0, size);
  };
  const std::int64_t first = bound(start.value_or(0));
  const std::int64_t last = bound(end.value_or(size));
  return recorded_slice("slice", *this, at, first, last > first ? pieces_of(last - first, step) : 0, step);
}

Tensor Tensor::narrow(std::int64_t dim, std::int64_t start, std::int64_t length) const {
  const int at = sliced_dim("narrow", *this, dim);
  const std::int64_t size = shape()[at];
  const std::int64_t first = start < 0 ? start + size : start;
  if (first < 0 || first > size || length < 0 || length > size - first) {
    fail("narrow", "start {} and length {} are out of range for dimension {} of shape {}", start, length, dim,
         shape());
  }
  return recorded_slice("narrow", *this, at, first, length, 1);
}

Tensor Tensor::select(std::int64_t dim, std::int64_t index) const {
  const int at = sliced_dim("select", *this, dim);
  const std::int64_t size = shape()[at];
  if (index < -size || index >= size)
    fail("select", "index {} is out of range for dimension {} of size {}", index, at, size);
  const auto take = [at, i = index < 0 ? index + size : index](const Tensor& whole) {
    return selected("select", whole, at, i);
  };
  return record_part("select", *this, take(*this), take);
}

Tensor Tensor::diagonal(std::int64_t offset, std::int64_t dim1, std::int64_t dim2) const {
  constexpr OpName op = "diagonal";
  const TensorImpl& self = impl(*this, op);
  const int rows = wrap_dim(op, dim1, self.rank());
  const int columns = wrap_dim(op, dim2, self.rank());
  if (rows == columns) fail(op, "dim1 {} and dim2 {} are the same dimension", dim1, dim2);
  const std::int64_t first_row = offset < 0 ? -std::max(offset, -self.shape[rows]) : 0;
  const std::int64_t first_column = std::clamp<std::int64_t>(offset, 0, self.shape[columns]);
  const std::int64_t length = std::min(self.shape[rows] - first_row, self.shape[columns] - first_column);

  Dims shape = self.shape;
  Dims strides = self.strides;
  for (const int dim : {std::max(rows, columns), std::min(rows, columns)}) {
    shape.erase(dim);
    strides.erase(dim);
  }
  shape.push_back(length);
  strides.push_back(self.strides[rows] + self.strides[columns]);
  const std::int64_t shift =
      length == 0 ? 0 : first_row * self.strides[rows] + first_column * self.strides[columns];
  return record_part(op, *this, ops::make_view(op, *this, shape, strides, self.offset + shift),
                     [=](const Tensor& whole) { return whole.diagonal(offset, dim1, dim2); });
}

Tensor Tensor::as_strided(const Dims& size, const Dims& stride,
                          std::optional<std::int64_t> storage_offset) const {
  constexpr OpName op = "as_strided";
  const TensorImpl& self = impl(*this, op);
  const std::int64_t offset = storage_offset.value_or(self.offset);
  checked_numel(op, size);
  if (size.size() != stride.size()) fail(op, "size {} and stride {} differ in length", size, stride);
  if (offset < 0 || std::any_of(stride.begin(), stride.end(), [](std::int64_t step) { return step < 0; })) {
    fail(op, "strides and the offset cannot be negative, got {} and {}", stride, offset);
  }
  for (int d = 0; d < size.size(); ++d)
    checked_multiply(op, checked_multiply(op, stride[d], std::max<std::int64_t>(size[d], 1)), 8);
  const std::int64_t span = span_of(op, size, stride);
  if (checked_add(op, span, offset) > storage_numel() && span != 0) {
    fail(op, "size {}, stride {} and offset {} are out of bounds for a storage of {} elements", size, stride,
         offset, storage_numel());
  }
  Tensor result = ops::make_view(op, *this, size, stride, offset);
  if (ops::tracks(*this)) {
    ops::record(
        op, {*this}, {result}, {},
        autograd::strided_derivative(autograd::geometry_of(impl(result)), autograd::geometry_of(self)));
  }
  return result;
}

std::vector<Tensor> Tensor::split_evenly(std::int64_t split_size, std::int64_t dim) const {
  const int at = sliced_dim("split", *this, dim);
  const std::int64_t length = shape()[at];
  if (split_size < 0 || (split_size == 0 && length != 0))
    fail("split", "cannot split a dimension of size {} into pieces of size {}", length, split_size);
  return equal_pieces("split", *this, at, split_size, pieces_of(length, split_size));
}

std::vector<Tensor> Tensor::split(const Dims& sizes, std::int64_t dim) const {
  return split_with_sizes(sizes.to_vector(), dim);
}

std::vector<Tensor> Tensor::split_with_sizes(List<std::int64_t> split_sizes, std::int64_t dim) const {
  constexpr OpName op = "split";
  const int at = sliced_dim(op, *this, dim);
  std::int64_t total = 0;
  for (const std::int64_t size : split_sizes) {
    if (size < 0) fail(op, "sizes cannot be negative, got {}", size);
    total = checked_add(op, total, size);
  }
  if (total != shape()[at])
    fail(op, "the sizes add up to {}, but dimension {} has size {}", total, dim, shape()[at]);
  std::vector<Tensor> pieces;
  std::int64_t start = 0;
  for (const std::int64_t size : split_sizes)
    pieces.push_back(ops::part_of(op, *this, at, std::exchange(start, start + size), size));
  return record_pieces(op, *this, std::move(pieces), at, cat);
}

std::vector<Tensor> Tensor::chunk(std::int64_t chunks, std::int64_t dim) const {
  const int at = sliced_dim("chunk", *this, dim);
  if (chunks <= 0) fail("chunk", "chunks must be positive, got {}", chunks);
  const std::int64_t length = shape()[at];
  if (length == 0) return equal_pieces("chunk", *this, at, 0, chunks);
  const std::int64_t size = pieces_of(length, chunks);
  return equal_pieces("chunk", *this, at, size, pieces_of(length, size));
}

std::vector<Tensor> Tensor::unbind(std::int64_t dim) const {
  const int at = sliced_dim("unbind", *this, dim);
  std::vector<Tensor> pieces;
  for (std::int64_t i = 0; i < shape()[at]; ++i) pieces.push_back(selected("unbind", *this, at, i));
  return record_pieces("unbind", *this, std::move(pieces), at, stack);
}

std::vector<Tensor> detail::split_into_sections(const Tensor& input, std::int64_t sections,
                                                std::int64_t dim) {
  constexpr OpName op = "tensor_split";
  const std::int64_t length = input.size(sliced_dim(op, input, dim));
  if (sections <= 0 || sections > std::max(length, max_empty_sections)) {
    fail(op, "the number of sections must be from 1 to {}, got {}", std::max(length, max_empty_sections),
         sections);
  }
  std::vector<std::int64_t> sizes(sections, length / sections);
  std::fill_n(sizes.begin(), length % sections, length / sections + 1);
  return input.split_with_sizes(sizes, dim);
}

std::vector<Tensor> tensor_split(const Tensor& input, List<std::int64_t> indices, std::int64_t dim) {
  sliced_dim("tensor_split", input, dim);
  std::vector<Tensor> pieces;
  std::int64_t start = 0;
  for (const std::int64_t end : indices) pieces.push_back(input.slice(dim, std::exchange(start, end), end));
  pieces.push_back(input.slice(dim, start));
  return pieces;
}

std::vector<Tensor> tensor_split(const Tensor& input, const Tensor& indices_or_sections, std::int64_t dim) {
  const TensorImpl& given = impl(indices_or_sections, "tensor_split");
  if (given.dtype != int64 || given.rank() > 1)
    fail("tensor_split", "the positions must be int64 and 0-dim or 1-dim, got {} {}", given.dtype,
         given.shape);
  backend::refuse_capture("tensor_split",
                          "the sizes of its pieces depend on the positions; give them as numbers");
  if (given.rank() == 0) return tensor_split(input, indices_or_sections.item<std::int64_t>(), dim);
  return tensor_split(input, indices_or_sections.to_vector<std::int64_t>(), dim);
}

}  // namespace kiln
