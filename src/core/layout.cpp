#include "core/layout.h"

#include <algorithm>

namespace kiln {
namespace {

/// Fastest first: C, W, H, N.
constexpr int channels_last_order[] = {1, 3, 2, 0};

/// Sizes are counted as if of 8-byte elements, so that no later product of a size and an element size
/// overflows.
constexpr std::int64_t max_elements = INT64_MAX / 8;

Dims strides_in_order(const Dims& shape, std::span<const int> order) {
  Dims strides = shape;
  std::int64_t stride = 1;
  for (const int dim : order) {
    strides[dim] = stride;
    stride *= std::max<std::int64_t>(shape[dim], 1);
  }
  return strides;
}

bool is_dense_in_order(const Dims& shape, const Dims& strides, std::span<const int> order) {
  std::int64_t expected = 1;
  for (const int dim : order) {
    if (shape[dim] != 1 && strides[dim] != expected) return false;
    expected *= shape[dim];
  }
  return true;
}

std::span<int> last_to_first(int (&order)[Dims::capacity], int rank) {
  for (int i = 0; i < rank; ++i) order[i] = rank - 1 - i;
  return {order, static_cast<std::size_t>(rank)};
}

int compare_dims(const Dims& shape, std::span<const Layout> layouts, int a, int b) {
  for (const Layout& layout : layouts) {
    const std::int64_t stride_a = layout.broadcast_stride(shape, a);
    const std::int64_t stride_b = layout.broadcast_stride(shape, b);
    if (stride_a == 0 || stride_b == 0) continue;
    if (stride_a != stride_b) return stride_a > stride_b ? 1 : -1;
    if (shape[a] > shape[b]) return 1;
  }
  return 0;
}

}  // namespace

int wrap_dim(OpName op, std::int64_t dim, int rank) {
  const int count = std::max(rank, 1);
  if (dim < -count || dim >= count) {
    fail(op, "dimension {} is out of range for a {}-dim tensor; expected {} to {}", dim, rank, -count,
         count - 1);
  }
  return static_cast<int>(dim < 0 ? dim + count : dim);
}

DimMask dim_mask(OpName op, const Dims& dims, int rank) {
  DimMask mask = 0;
  for (const std::int64_t given : dims) {
    const int dim = wrap_dim(op, given, rank);
    if (has_dim(mask, dim)) fail(op, "dimension {} appears more than once in {}", dim, dims);
    mask |= DimMask{1} << dim;
  }
  return mask & all_dims(rank);
}

std::int64_t checked_numel(OpName op, const Dims& shape) {
  if (shape.size() > max_rank) {
    fail(op, "shape {} has {} dimensions; a tensor has at most {}", shape, shape.size(), max_rank);
  }
  // A zero does not excuse the other sizes, from which the strides are made.
  std::int64_t extent = 1;
  bool is_empty = false;
  for (const std::int64_t size : shape) {
    if (size < 0) fail(op, "shape {} has a negative size", shape);
    is_empty |= size == 0;
    if (size != 0 && (__builtin_mul_overflow(extent, size, &extent) || extent > max_elements)) {
      fail(op, "shape {} is too large: its size overflows 64 bits", shape);
    }
  }
  return is_empty ? 0 : extent;
}

std::int64_t checked_add(OpName op, std::int64_t a, std::int64_t b) {
  std::int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) fail(op, "{} + {} overflows 64 bits", a, b);
  return sum;
}

std::int64_t checked_multiply(OpName op, std::int64_t a, std::int64_t b) {
  std::int64_t result = 0;
  if (__builtin_mul_overflow(a, b, &result)) fail(op, "{} * {} overflows 64 bits", a, b);
  return result;
}

std::int64_t product(const Dims& sizes) {
  std::int64_t result = 1;
  for (const std::int64_t size : sizes) result *= size;
  return result;
}

std::int64_t span_of(OpName op, const Dims& shape, const Dims& strides) {
  if (product(shape) == 0) return 0;
  std::int64_t span = 1;
  for (int d = 0; d < shape.size(); ++d)
    span = checked_add(op, span, checked_multiply(op, shape[d] - 1, strides[d]));
  if (span > max_elements) fail(op, "shape {} with strides {} overflows 64 bits", shape, strides);
  return span;
}

void broadcast_into(OpName op, Dims& shape, const Dims& other) {
  for (int back = 1; back <= std::min(shape.size(), other.size()); ++back) {
    const std::int64_t mine = shape[shape.size() - back];
    const std::int64_t theirs = other[other.size() - back];
    if (mine != theirs && mine != 1 && theirs != 1)
      fail(op, "cannot broadcast shapes {} and {} together", shape, other);
  }
  while (shape.size() < other.size()) shape.insert(0, 1);
  const int lead = shape.size() - other.size();
  for (int d = 0; d < other.size(); ++d) {
    if (other[d] != 1) shape[lead + d] = other[d];
  }
}

bool broadcasts_to(const Dims& shape, const Dims& target) {
  const int lead = target.size() - shape.size();
  if (lead < 0) return false;
  for (int d = 0; d < shape.size(); ++d) {
    if (shape[d] != 1 && shape[d] != target[lead + d]) return false;
  }
  return true;
}

Dims contiguous_strides(const Dims& shape) {
  int order[Dims::capacity];
  return strides_in_order(shape, last_to_first(order, shape.size()));
}

Dims format_strides(OpName op, const Dims& shape, MemoryFormat format) {
  checked_numel(op, shape);
  if (format == contiguous_format) return contiguous_strides(shape);
  if (format != channels_last) fail(op, "preserve_format needs a tensor whose format to preserve");
  if (shape.size() != 4) fail(op, "channels_last needs 4 dimensions, got shape {}", shape);
  return strides_in_order(shape, channels_last_order);
}

Dims strides_like(const Dims& shape, std::span<const Layout> layouts) {
  const auto all = [&](auto test) {
    return std::all_of(layouts.begin(), layouts.end(),
                       [&](const Layout& layout) { return *layout.shape == shape && test(*layout.strides); });
  };
  if (shape.size() <= 1 || all([&](const Dims& strides) { return is_contiguous(shape, strides); })) {
    return contiguous_strides(shape);
  }
  if (all([&](const Dims& strides) { return is_channels_last(shape, strides); })) {
    return strides_in_order(shape, channels_last_order);
  }
  const Dims& first = *layouts.front().strides;
  if (all([&](const Dims& strides) { return strides == first; }) && is_dense(shape, first)) return first;

  int storage[Dims::capacity];
  const std::span<int> order = last_to_first(storage, shape.size());
  sort_dims(order, [&](int a, int b) { return compare_dims(shape, layouts, a, b); });
  return strides_in_order(shape, order);
}

bool is_contiguous(const Dims& shape, const Dims& strides) {
  int order[Dims::capacity];
  return product(shape) == 0 || is_dense_in_order(shape, strides, last_to_first(order, shape.size()));
}

bool is_channels_last(const Dims& shape, const Dims& strides) {
  return shape.size() == 4 && is_dense_in_order(shape, strides, channels_last_order);
}

bool resembles_channels_last(const Dims& shape, const Dims& strides) {
  if (shape.size() != 4 || strides[1] == 0) return false;
  std::int64_t least = 0;
  for (const int dim : channels_last_order) {
    if (shape[dim] == 0 || strides[dim] < least) return false;
    // With C, H and W all of size 1 the two formats are the same, and the plain one is meant.
    if (dim == 0 && least == strides[1]) return false;
    least = strides[dim] * shape[dim];
  }
  return true;
}

bool is_dense(const Dims& shape, const Dims& strides) {
  if (is_contiguous(shape, strides)) return true;
  int storage[Dims::capacity];
  const std::span<int> order = last_to_first(storage, shape.size());
  sort_dims(order, [&](int a, int b) { return strides[a] > strides[b] ? 1 : -1; });
  return is_dense_in_order(shape, strides, order);
}

}  // namespace kiln
