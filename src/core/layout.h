#pragma once

// Shapes and strides, without tensors.

#include <cstdint>
#include <span>

#include "core/errors.h"
#include "kiln/options.h"

namespace kiln {

/// A set of dimensions: bit d stands for dimension d.
using DimMask = std::uint32_t;

constexpr bool has_dim(DimMask mask, std::int64_t dim) { return ((mask >> dim) & 1) != 0; }
constexpr DimMask all_dims(int rank) { return (DimMask{1} << rank) - 1; }

/// Counts a negative dimension from the end. A 0-dim tensor accepts 0 and -1, as if it had one dimension.
int wrap_dim(OpName op, std::int64_t dim, int rank);
/// Refuses a dimension that is given twice.
DimMask dim_mask(OpName op, const Dims& dims, int rank);
/// The size of a wrapped dimension, which for a 0-dim tensor is 1.
inline std::int64_t size_at(const Dims& shape, int dim) { return shape.empty() ? 1 : shape[dim]; }

/// The number of elements. Refuses a negative size, too many dimensions, and sizes whose bytes overflow.
std::int64_t checked_numel(OpName op, const Dims& shape);
std::int64_t checked_add(OpName op, std::int64_t a, std::int64_t b);
std::int64_t checked_multiply(OpName op, std::int64_t a, std::int64_t b);
/// For sizes that have been checked.
std::int64_t product(const Dims& sizes);
/// Elements from the first to just past the last; 0 when there is none. Strides are not negative.
std::int64_t span_of(OpName op, const Dims& shape, const Dims& strides);

/// Grows `shape` so that `other` broadcasts to it.
void broadcast_into(OpName op, Dims& shape, const Dims& other);
bool broadcasts_to(const Dims& shape, const Dims& target);

struct Layout {
  const Dims* shape;
  const Dims* strides;

  /// The stride along a dimension of a larger shape that this is broadcast to; 0 where it repeats.
  std::int64_t broadcast_stride(const Dims& full, int dim) const {
    const int own = dim - (full.size() - shape->size());
    return own < 0 || (*shape)[own] != full[dim] ? 0 : (*strides)[own];
  }
};

Dims contiguous_strides(const Dims& shape);
/// Refuses channels-last for a rank other than 4, and `preserve_format`.
Dims format_strides(OpName op, const Dims& shape, MemoryFormat format);
/// Dense strides that order the dimensions as the layouts do. Where they disagree, the earlier one decides.
Dims strides_like(const Dims& shape, std::span<const Layout> layouts);

bool is_contiguous(const Dims& shape, const Dims& strides);
bool is_channels_last(const Dims& shape, const Dims& strides);
/// Whether the strides are ordered as channels-last ones, gaps or not. Results then keep that format.
bool resembles_channels_last(const Dims& shape, const Dims& strides);
/// Whether some order of the dimensions is contiguous.
bool is_dense(const Dims& shape, const Dims& strides);

/// Sorts `order`, a list of dimensions, from fastest to slowest. `compare(a, b)` is positive when `a` is the
/// slower, and 0 when nothing tells, as with a broadcast dimension; such a one does not separate the others.
template <class Compare>
void sort_dims(std::span<int> order, Compare compare) {
  for (std::size_t next = 1; next < order.size(); ++next) {
    std::size_t moving = next;
    for (std::size_t earlier = next; earlier-- > 0;) {
      const int verdict = compare(order[earlier], order[moving]);
      if (verdict < 0) break;
      if (verdict == 0) continue;
      std::swap(order[earlier], order[moving]);
      moving = earlier;
    }
  }
}

}  // namespace kiln
