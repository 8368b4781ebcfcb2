#pragma once

#include <cstdint>
#include <initializer_list>

#include "support/array.h"

namespace kiln::test {

struct Range {
  double low = -4;
  double high = 4;
};

/// Seeded test data, the same with every compiler and independent of kiln's own generator.
class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(seed) {}

  /// Both ends included.
  std::int64_t integer(std::int64_t low, std::int64_t high);
  double real(Range range = {});
  bool chance(double probability) { return real({0, 1}) < probability; }
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[integer(0, static_cast<std::int64_t>(choices.size()) - 1)];
  }
  Dims permutation(int count);

  /// Of rank 0 to `most_dims`, with sizes of 0 and 1 now and then, and at most `most_elements`.
  Dims shape(int most_dims = 5, std::int64_t most_elements = 2000);
  /// A shape that broadcasts to this one.
  Dims broadcastable_to(const Dims& shape);
  /// Row-major, permuted, padded or stepped, and often misaligned. No two elements overlap.
  Layout layout(const Dims& shape);

  /// Values spread over the range, as far as the dtype has them.
  Array array(const Dims& shape, DType dtype = float32, Range range = {});
  /// The array as a tensor in a random layout, between guard bytes.
  Tensor place(const Array& array) { return make(array, layout(array.shape)); }
  Tensor tensor(const Dims& shape, DType dtype = float32, Range range = {}) {
    return place(array(shape, dtype, range));
  }
  /// Row-major and aligned, so that it needs the fewest kernels.
  Tensor dense(const Dims& shape, DType dtype = float32, Range range = {}) {
    return make(array(shape, dtype, range));
  }

 private:
  std::uint64_t next();

  std::uint64_t state_;
};

}  // namespace kiln::test
