#pragma once

// What the recipes of the row operations and their launcher agree on.

#include <string_view>

#include "launch/rows.h"

namespace kiln::launch {

inline constexpr std::int64_t cpu_strip_rows = 256;
/// A CPU keeps a row of up to this many on the stack, where it has no other place for it.
inline constexpr std::int64_t cpu_row_buffer = 4096;
inline constexpr std::int64_t cuda_max_group = 1024;

struct RowKernel {
  /// Its struct in templates/rows.h.
  std::string_view formula;
  /// Whether dimensions may follow those of a row.
  bool has_inner;
  /// Whether it reads a gradient for each element.
  bool has_grad;
  /// How often a GPU reads a long row before it can write it.
  int sweeps;
  int parameters = 0;

  /// How many times 16 bytes a GPU's thread takes at once of a row that is too long to hold.
  std::int64_t streamed_packs() const { return has_grad ? 1 : 2; }
  /// The same for any other row, which it keeps in registers.
  std::int64_t held_packs(std::int64_t element_bytes) const { return has_grad || element_bytes == 2 ? 2 : 4; }
};

const RowKernel& row_kernel(RowOperation operation);

}  // namespace kiln::launch
