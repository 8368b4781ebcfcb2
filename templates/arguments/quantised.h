#pragma once

#include "common.h"

// Note [Quantised weights]
// A weight [n, k] is cut into panels of 16 rows, and each row into groups of 32 elements, both padded with
// zeros. An element is an int8 from -127 to 127, times its group's bfloat16 scale. On every device:
//
//   values [panels, groups, 8, 16, 4]   element 8 * byte + word of a row's group is at [.., word, row, byte]
//   scales [panels, groups, 16]
//
// So a 32-bit lane holds four elements of one row, and its even and its odd bytes each meet two elements of
// the input that are 16 apart.

namespace kiln::templates {

constexpr int quantised_panel = 16;
constexpr int quantised_group = 32;
constexpr int quantised_words = 8;
// The most rows in a task on the CPU.
constexpr int max_quantised_rows = 24;
// The bits of `has_dot_instruction`. A kernel from a bundle may be of a lower level than the CPU.
constexpr int has_narrow_vnni = 1;
constexpr int has_wide_vnni = 2;

}  // namespace kiln::templates
