// Views that show every element once, in another shape or order; and expand.

#include "ops/views/views.h"

namespace kiln {
namespace {

/// Fills in a size of -1.
Dims infer_shape(OpName op, const Dims& given, std::int64_t numel) {
  Dims shape = given;
  int unknown = -1;
  for (int d = 0; d < shape.size(); ++d) {
    if (shape[d] != -1) continue;
    if (unknown >= 0) fail(op, "only one size can be -1, got shape {}", given);
    unknown = d;
    shape[d] = 1;
  }
  const std::int64_t known = checked_numel(op, shape);
  if (unknown >= 0 && known == 0 && numel == 0)
    fail(op, "the -1 in shape {} is ambiguous: for 0 elements it could be any size", given);
  if (unknown >= 0 && known != 0) shape[unknown] = numel / known;
  if (product(shape) != numel) fail(op, "shape {} is invalid for {} elements", given, numel);
  return shape;
}

/// The source's dimensions fall into groups that are each one evenly spaced run. A view exists when the new
/// dimensions split those runs and never straddle two.
std::optional<Dims> view_strides(const TensorImpl& source, const Dims& shape) {
  if (source.numel == 0 && shape == source.shape) return source.strides;
  if (source.numel == 0 || source.rank() == 0) return contiguous_strides(shape);
  Dims strides = shape;
  int next = shape.size() - 1;
  for (int dim = source.rank() - 1; dim >= 0;) {
    const std::int64_t step = source.strides[dim];
    std::int64_t run = source.shape[dim--];
    while (dim >= 0 && (source.shape[dim] == 1 || source.strides[dim] == run * step))
      run *= source.shape[dim--];
    std::int64_t covered = 1;
    for (; next >= 0 && (covered < run || shape[next] == 1); --next) {
      strides[next] = covered * step;
      covered *= shape[next];
    }
    if (covered != run) return std::nullopt;
  }
  return strides;
}

Tensor reshaped_view(OpName op, const Tensor& source, const Dims& shape, const Dims& strides) {
  const TensorImpl& self = impl(source);
  return ops::view_of(op, source, shape, strides, self.offset,
                      [from = self.shape](const Tensor& grad) { return grad.reshape(from); });
}

Tensor view_or_copy(OpName op, const Tensor& source, const Dims& shape) {
  checked_numel(op, shape);
  if (const std::optional<Dims> strides = view_strides(impl(source), shape))
    return reshaped_view(op, source, shape, *strides);
  return reshaped_view(op, source.contiguous(), shape, contiguous_strides(shape));
}

Tensor squeezed(const Tensor& source, DimMask mask) {
  const TensorImpl& self = impl(source);
  Dims shape;
  Dims strides;
  for (int d = 0; d < self.rank(); ++d) {
    if (self.shape[d] == 1 && has_dim(mask, d)) continue;
    shape.push_back(self.shape[d]);
    strides.push_back(self.strides[d]);
  }
  return reshaped_view("squeeze", source, shape, strides);
}

/// `order` holds each dimension once.
Tensor permuted(OpName op, const Tensor& source, const Dims& order) {
  const TensorImpl& self = impl(source);
  Dims shape = order;
  Dims strides = order;
  Dims inverse = order;
  for (int d = 0; d < order.size(); ++d) {
    shape[d] = self.shape[order[d]];
    strides[d] = self.strides[order[d]];
    inverse[order[d]] = d;
  }
  return ops::view_of(op, source, shape, strides, self.offset,
                      [inverse](const Tensor& grad) { return grad.permute(inverse); });
}

Tensor reversed(OpName op, const Tensor& source) {
  Dims order;
  for (int d = impl(source, op).rank() - 1; d >= 0; --d) order.push_back(d);
  return permuted(op, source, order);
}

}  // namespace

Tensor Tensor::view(const Dims& shape) const {
  const TensorImpl& self = impl(*this, "view");
  const Dims sizes = infer_shape("view", shape, self.numel);
  const std::optional<Dims> strides = view_strides(self, sizes);
  if (!strides)
    fail("view", "shape {} with strides {} cannot be viewed as {}; use reshape, which copies", self.shape,
         self.strides, sizes);
  return reshaped_view("view", *this, sizes, *strides);
}

Tensor Tensor::view(DType dtype) const {
  const TensorImpl& self = impl(*this, "view");
  if (dtype == self.dtype) return reshaped_view("view", *this, self.shape, self.strides);
  const int from = element_size();
  const int to = kiln::element_size(dtype);
  const auto rescale = [&](std::int64_t count) {
    if (count * from % to != 0) {
      fail("view", "{} of shape {}, strides {} and offset {} does not divide into {}", self.dtype, self.shape,
           self.strides, self.offset, dtype);
    }
    return count * from / to;
  };
  Dims shape = self.shape;
  Dims strides = self.strides;
  if (from != to) {
    if (shape.empty() || strides.back() != 1) {
      fail("view", "viewing {} as {} needs a last dimension of stride 1, got strides {}", self.dtype, dtype,
           strides);
    }
    shape[shape.size() - 1] = rescale(shape.back());
    for (int d = 0; d + 1 < shape.size(); ++d) strides[d] = rescale(strides[d]);
  }
  if (reinterpret_cast<std::uintptr_t>(self.storage->data()) % to != 0)
    fail("view", "the memory is not aligned for {}", dtype);
  return alias("view", *this, shape, strides, rescale(self.offset), dtype);
}

Tensor Tensor::reshape(const Dims& shape) const {
  return view_or_copy("reshape", *this, infer_shape("reshape", shape, impl(*this, "reshape").numel));
}

Tensor Tensor::flatten(std::int64_t start_dim, std::int64_t end_dim) const {
  constexpr OpName op = "flatten";
  const TensorImpl& self = impl(*this, op);
  const int first = wrap_dim(op, start_dim, self.rank());
  const int last = wrap_dim(op, end_dim, self.rank());
  if (first > last) fail(op, "start_dim {} comes after end_dim {}", start_dim, end_dim);
  if (self.rank() == 0) return view_or_copy(op, *this, 1);
  if (first == last) return *this;
  Dims shape = self.shape;
  for (int d = last; d > first; --d) {
    shape[d - 1] *= shape[d];
    shape.erase(d);
  }
  return view_or_copy(op, *this, shape);
}

Tensor Tensor::ravel() const {
  const std::int64_t count = impl(*this, "ravel").numel;
  return contiguous().view(count);
}

Tensor Tensor::unflatten(std::int64_t dim, const Dims& sizes) const {
  constexpr OpName op = "unflatten";
  const TensorImpl& self = impl(*this, op);
  if (self.rank() == 0) fail(op, "a 0-dim tensor has no dimension to split");
  if (sizes.empty()) fail(op, "sizes must not be empty");
  int at = wrap_dim(op, dim, self.rank());
  Dims shape = self.shape;
  shape.erase(at);
  for (const std::int64_t size : infer_shape(op, sizes, self.shape[at])) shape.insert(at++, size);
  return view_or_copy(op, *this, shape);
}

Tensor Tensor::squeeze() const { return squeezed(*this, all_dims(impl(*this, "squeeze").rank())); }

Tensor Tensor::squeeze(const Dims& dim) const {
  return squeezed(*this, dim_mask("squeeze", dim, impl(*this, "squeeze").rank()));
}

Tensor Tensor::unsqueeze(std::int64_t dim) const {
  const TensorImpl& self = impl(*this, "unsqueeze");
  const int at = wrap_dim("unsqueeze", dim, self.rank() + 1);
  Dims shape = self.shape;
  Dims strides = self.strides;
  strides.insert(at, at == self.rank() ? 1 : self.shape[at] * self.strides[at]);
  shape.insert(at, 1);
  return reshaped_view("unsqueeze", *this, shape, strides);
}

Tensor Tensor::permute(const Dims& dims) const {
  constexpr OpName op = "permute";
  const int rank = impl(*this, op).rank();
  if (dims.size() != rank) fail(op, "expected {} dimensions for shape {}, got {}", rank, shape(), dims);
  dim_mask(op, dims, rank);
  Dims order = dims;
  for (std::int64_t& dim : order) dim = wrap_dim(op, dim, rank);
  return permuted(op, *this, order);
}

Tensor Tensor::transpose(std::int64_t dim0, std::int64_t dim1) const {
  constexpr OpName op = "transpose";
  const int rank = impl(*this, op).rank();
  const int a = wrap_dim(op, dim0, rank);
  const int b = wrap_dim(op, dim1, rank);
  Dims order;
  for (int d = 0; d < rank; ++d) order.push_back(d == a ? b : (d == b ? a : d));
  return permuted(op, *this, order);
}

Tensor Tensor::t() const {
  if (impl(*this, "t").rank() > 2)
    fail("t", "expected at most 2 dimensions, got shape {}; use transpose or permute", shape());
  return reversed("t", *this);
}

Tensor Tensor::T() const { return reversed("permute", *this); }

Tensor Tensor::mT() const {
  if (impl(*this, "mT").rank() == 1)
    fail("mT", "expected a matrix or a batch of them, got shape {}", shape());
  return dim() == 0 ? T() : transpose(-2, -1);
}

Tensor Tensor::movedim(const Dims& source, const Dims& destination) const {
  constexpr OpName op = "movedim";
  const int rank = impl(*this, op).rank();
  if (source.size() != destination.size())
    fail(op, "source {} and destination {} differ in length", source, destination);
  const DimMask moved = dim_mask(op, source, rank);
  const DimMask taken = dim_mask(op, destination, rank);
  Dims order = Dims::filled(rank, 0);
  for (int i = 0; i < source.size() && rank > 0; ++i)
    order[wrap_dim(op, destination[i], rank)] = wrap_dim(op, source[i], rank);
  int next = 0;
  for (int d = 0; d < rank; ++d) {
    if (has_dim(taken, d)) continue;
    while (has_dim(moved, next)) ++next;
    order[d] = next++;
  }
  return permuted(op, *this, order);
}

Tensor Tensor::expand(const Dims& sizes) const {
  constexpr OpName op = "expand";
  const TensorImpl& self = impl(*this, op);
  const int lead = sizes.size() - self.rank();
  if (lead < 0) fail(op, "cannot expand shape {} to {}, which has fewer dimensions", self.shape, sizes);
  Dims shape = sizes;
  for (int d = lead; d < shape.size(); ++d) {
    if (shape[d] == -1) shape[d] = self.shape[d - lead];
  }
  checked_numel(op, shape);
  if (!broadcasts_to(self.shape, shape))
    fail(op, "cannot expand shape {} to {}: only sizes of 1 can grow", self.shape, sizes);
  Dims strides = shape;
  for (int d = shape.size() - 1; d >= 0; --d) {
    const bool is_new_unit = d < lead && shape[d] == 1 && self.rank() > 0;
    strides[d] = is_new_unit ? shape[d + 1] * strides[d + 1] : self.layout().broadcast_stride(shape, d);
  }
  // The engine sums a gradient down to its tensor's shape.
  return ops::view_of(op, *this, shape, strides, self.offset, [](const Tensor& grad) { return grad; });
}

Tensor Tensor::expand_as(const Tensor& other) const { return expand(impl(other, "expand_as").shape); }

}  // namespace kiln
