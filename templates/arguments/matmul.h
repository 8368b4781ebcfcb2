#pragma once

#include "common.h"
#include "epilogue.h"

namespace kiln::templates {

constexpr int max_batch_rank = 12;

struct Steps {
  i64 row;
  i64 column;
};

struct BatchAxis {
  i64 size;
  i64 a_stride;
  i64 b_stride;
};

// Sizes on the CPU, in bytes of sums: the deepest block of b, a group of its columns, and the widest block.
constexpr int block_depth_bytes = 1536;
constexpr int group_bytes = 256;
constexpr int block_bytes = 2 * group_bytes;
// The most rows in a task that cannot keep its sums in the result between blocks.
constexpr int max_kept_rows = 192;
// The most rows in a task of `Method::dots` and of `Method::scaled_rows`.
constexpr int max_dot_rows = 16;
constexpr int max_scaled_rows = 12;

enum class Method : i64 {
  // Tiles, of operands in any layout.
  blocks,
  // The same, where b comes from `pack_weight`.
  packed,
  // Each result is the dot product of two runs, since b is dense along k.
  dots,
  // The result is a sum of b's dense rows, each times an element of a. Only on the CPU.
  scaled_rows,
};

struct PackArguments {
  i64 n;
  i64 k;
  Steps b;
};

struct ProductArguments {
  // a is m by k, and b is k by n.
  i64 m;
  i64 n;
  i64 k;
  Steps a;
  Steps b;
  Steps addend;
  Method method;
  // What one task computes.
  i64 tile_rows;
  i64 tile_columns;
  // The CPU sums this many terms from zero and then adds them to the total, which keeps long sums accurate.
  i64 depth_step;
  // Whether the CPU has the dot product of these operands: AVX-512's for bfloat16, or VNNI for int8.
  i64 has_dot_instruction;
  Epilogue epilogue;
  i64 batch_rank;
  // Fastest first.
  BatchAxis batch[max_batch_rank];
};

}  // namespace kiln::templates
