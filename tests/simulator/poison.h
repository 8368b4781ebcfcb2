#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace sim {

/// A NaN in every floating-point type, and far out of range as an index.
inline constexpr uint64_t poison_bits = 0x7FFB7FFB7FFB7FFB;

/// Fills memory that is aligned to 8 bytes and has room for `size` rounded up to 8.
inline void poison(std::byte* memory, size_t size) {
  std::fill_n(reinterpret_cast<uint64_t*>(memory), (size + 7) / 8, poison_bits);
}

constexpr size_t round_up(size_t size, size_t multiple) {
  return (size + multiple - 1) / multiple * multiple;
}

}  // namespace sim
