#pragma once

// Plain host arrays: the reference that tensors are compared with. Elements travel to and from a tensor as
// raw bytes, so neither way runs a kernel or trusts kiln's conversions.

#include <cstdint>
#include <limits>
#include <vector>

#include "kiln/tensor.h"

namespace kiln::test {

/// Holds every value of every dtype exactly.
using Number = long double;

inline constexpr double inf = std::numeric_limits<double>::infinity();
inline constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

struct Array {
  Dims shape;
  DType dtype = float32;
  /// Row-major.
  std::vector<Number> values;

  /// The element at a position, which may be a position in a shape that this array broadcasts to.
  Number at(const Dims& position) const;
};

/// Where a tensor's elements lie in its storage.
struct Layout {
  Dims strides;
  std::int64_t offset = 0;
};

std::int64_t count_of(const Dims& shape);
Layout row_major(const Dims& shape);
/// Steps to the next row-major position. From the last it wraps round to the first.
void advance(Dims& position, const Dims& shape);
/// The value that `dtype` stores: floats round to the nearest, integers truncate and wrap.
Number stored_as(DType dtype, Number value);

Array read(const Tensor& tensor);
/// The elements in row-major order.
std::vector<double> values_of(const Tensor& tensor);

/// A tensor on the default device. The rest of its storage, some of which lies on each side, is guard bytes.
Tensor make(const Array& array, const Layout& layout);
Tensor make(const Array& array);
/// Whether nothing has written outside the elements of a tensor from `make`.
bool guards_intact(const Tensor& tensor);

}  // namespace kiln::test
