#include "support/random.h"

#include <algorithm>
#include <cmath>
#include <functional>

namespace kiln::test {

// SplitMix64.
std::uint64_t Random::next() {
  std::uint64_t bits = state_ += 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

std::int64_t Random::integer(std::int64_t low, std::int64_t high) {
  return low + static_cast<std::int64_t>(next() % static_cast<std::uint64_t>(high - low + 1));
}

double Random::real(Range range) {
  return range.low + (range.high - range.low) * std::ldexp(static_cast<double>(next() >> 11), -53);
}

Dims Random::permutation(int count) {
  Dims order;
  for (int i = 0; i < count; ++i) order.insert(integer(0, i), i);
  return order;
}

Dims Random::shape(int most_dims, std::int64_t most_elements) {
  while (true) {
    Dims sizes;
    for (std::int64_t rank = integer(0, most_dims); rank > 0; --rank) {
      sizes.push_back(chance(0.03) ? 0 : pick({1, 1, 2, 2, 3, 3, 4, 5, 7, 8, 16, 17, 33, 64, 67}));
    }
    // Sizes of 0 count as 1, or reducing over one of them could give a huge result.
    double elements = 1;
    for (const std::int64_t size : sizes) elements *= static_cast<double>(std::max<std::int64_t>(size, 1));
    if (elements <= static_cast<double>(most_elements)) return sizes;
  }
}

Dims Random::broadcastable_to(const Dims& shape) {
  if (chance(0.5)) return shape;
  Dims sizes;
  for (std::int64_t d = chance(0.5) ? 0 : integer(0, shape.size()); d < shape.size(); ++d) {
    sizes.push_back(chance(0.4) ? 1 : shape[d]);
  }
  return sizes;
}

Layout Random::layout(const Dims& shape) {
  Layout result = row_major(shape);
  result.offset = chance(0.5) ? 0 : integer(1, 7);
  if (chance(0.3)) return result;

  Dims order = permutation(shape.size());
  if (chance(0.4)) std::sort(order.begin(), order.end(), std::greater<>());
  const bool has_gaps = chance(0.5);
  std::int64_t stride = has_gaps && chance(0.4) ? 2 : 1;
  for (const std::int64_t d : order) {
    result.strides[d] = stride;
    stride *= std::max<std::int64_t>(shape[d], 1);
    if (has_gaps) stride += integer(0, 3);
  }
  return result;
}

Array Random::array(const Dims& shape, DType dtype, Range range) {
  if (dtype == uint8) range.low = std::max(range.low, 0.0);
  if (dtype == bool_) range = {std::clamp(range.low, 0.0, 1.0), 1};
  Array result{shape, dtype, std::vector<Number>(count_of(shape))};
  const auto lowest = static_cast<std::int64_t>(std::ceil(range.low));
  const auto highest = static_cast<std::int64_t>(std::floor(range.high));
  for (Number& value : result.values) {
    value = stored_as(dtype, is_floating_point(dtype) ? Number(real(range)) : integer(lowest, highest));
  }
  return result;
}

}  // namespace kiln::test
