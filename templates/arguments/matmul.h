#pragma once

#include "common.h"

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

struct ProductArguments {
  // a is m by k, and b is k by n.
  i64 m;
  i64 n;
  i64 k;
  Steps a;
  Steps b;
  Steps addend;
  // What one task computes on the CPU.
  i64 tile_rows;
  i64 tile_columns;
  i64 batch_rank;
  // Fastest first.
  BatchAxis batch[max_batch_rank];
};

}  // namespace kiln::templates
