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
};

}  // namespace kiln::templates
