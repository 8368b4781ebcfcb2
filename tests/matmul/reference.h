#pragma once

#include "support/testing.h"

namespace kiln::test {

/// The product of operands of two or more dimensions, by plain loops.
inline Array reference_product(const Array& a, const Array& b) {
  const int rank = std::max(a.shape.size(), b.shape.size());
  Array result{Dims::filled(rank, 1), a.dtype, {}};
  for (const Array* operand : {&a, &b}) {
    for (int d = 0; d + 2 < operand->shape.size(); ++d) {
      if (operand->shape[d] != 1) result.shape[rank - operand->shape.size() + d] = operand->shape[d];
    }
  }
  const std::int64_t m = result.shape[rank - 2] = a.shape[a.shape.size() - 2];
  const std::int64_t n = result.shape[rank - 1] = b.shape.back();
  const std::int64_t k = a.shape.back();
  Dims batch = result.shape;
  batch[rank - 2] = batch[rank - 1] = 1;
  const auto matrix_at = [&](const Array& operand, const Dims& position) {
    std::int64_t index = 0;
    for (int d = 0; d < operand.shape.size(); ++d)
      index =
          index * operand.shape[d] + (operand.shape[d] == 1 ? 0 : position[rank - operand.shape.size() + d]);
    return operand.values.data() + index;
  };
  Dims position = Dims::filled(rank, 0);
  for (std::int64_t left = count_of(batch); left > 0; --left, advance(position, batch)) {
    const Number* x = matrix_at(a, position);
    const Number* y = matrix_at(b, position);
    for (std::int64_t i = 0; i < m * n; ++i) {
      Number sum = 0;
      for (std::int64_t p = 0; p < k; ++p) sum += x[i / n * k + p] * y[p * n + i % n];
      result.values.push_back(stored_as(a.dtype, sum));
    }
  }
  return result;
}

/// Small whole numbers, whose sums are exact in any order.
inline Array whole_numbers(Random& random, const Dims& shape, DType dtype = float32) {
  Array array = random.array(shape, int32, {dtype == uint8 ? 0.0 : -4.0, 4});
  array.dtype = dtype;
  return array;
}

inline Layout column_major(const Dims& shape) {
  Layout layout = row_major(shape);
  const int rank = shape.size();
  layout.strides[rank - 2] = 1;
  layout.strides[rank - 1] = shape[rank - 2];
  return layout;
}

}  // namespace kiln::test
