#pragma once

#include "common.h"

namespace kiln::templates {

struct SortArguments {
  i64 rows;
  i64 length;
  i64 k;
  i64 descending;
  // The elements of the input that each run of this pass stands for.
  i64 span;
  // The power of two that holds a run of the first pass.
  i64 width;
  i64 has_positions;
  // On the CPU: sorts nothing, and finds the position of each row's k-th element.
  i64 selects;
};

struct TopkArguments {
  i64 length;
  i64 segment;
  i64 k;
  // Of a whole row.
  i64 kept;
  i64 descending;
  // Otherwise an element's position is where it lies.
  i64 has_positions;
};

}  // namespace kiln::templates
