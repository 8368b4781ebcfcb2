#pragma once

#include "common.h"

namespace kiln::templates {

// Inputs and outputs together.
constexpr int max_prologue_operands = 24;

struct RowArguments {
  i64 outer;
  i64 length;
  i64 inner;

  // CPU only, where `inner` is 1.
  i64 task_rows;

  // GPU only. Whether a thread's elements are neighbours, 16 bytes at a time.
  i64 is_packed;
  // 2^32 over the elements that a row's threads read with one access each, rounded up.
  i64 reciprocal;
  // How many chunks of a row one block takes. A chunk is what the row's threads hold at once.
  i64 block_chunks;
  // Where blocks share a row, which sweep over it this launch makes.
  i64 stage;
  // Whether a block adds up the parameters' gradients in shared memory.
  i64 has_shared_sums;

  // Cross entropy only. `grad_step` is 0 where all rows have one gradient.
  i64 ignore_index;
  i64 has_class_weights;
  i64 grad_step;
  i64 is_mean;

  // The offsets of a prologue's operands, in the recipe's order.
  i64 starts[max_prologue_operands];
  i64 row_strides[max_prologue_operands];
  i64 column_strides[max_prologue_operands];
};

}  // namespace kiln::templates
