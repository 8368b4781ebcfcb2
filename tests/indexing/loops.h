#pragma once

// For expected values written as plain loops.

#include "support/testing.h"

namespace kiln::test {

inline std::size_t flat_position(const Dims& position, const Dims& shape) {
  std::int64_t flat = 0;
  for (int d = 0; d < shape.size(); ++d) flat = flat * shape[d] + position[d];
  return static_cast<std::size_t>(flat);
}

/// In row-major order.
inline void for_each_position(const Dims& shape, const std::function<void(Dims)>& visit) {
  Dims position = Dims::filled(shape.size(), 0);
  for (std::int64_t i = 0; i < count_of(shape); ++i, advance(position, shape)) visit(position);
}

inline Array tabulate(const Dims& shape, DType dtype, const std::function<Number(Dims)>& element) {
  Array array{shape, dtype, {}};
  for_each_position(shape, [&](const Dims& position) { array.values.push_back(element(position)); });
  return array;
}

/// Whole numbers, whose sums are exact in any order.
inline Array random_integers(Random& random, const Dims& shape, std::int64_t low, std::int64_t high,
                             DType dtype = int64) {
  return tabulate(shape, dtype, [&](const Dims&) { return random.integer(low, high); });
}

inline Dims random_sizes(Random& random, std::int64_t rank, std::int64_t largest) {
  Dims shape;
  while (shape.size() < rank) shape.push_back(random.integer(1, largest));
  return shape;
}

}  // namespace kiln::test
