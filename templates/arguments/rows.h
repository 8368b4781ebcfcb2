#pragma once

#include "common.h"

namespace kiln::templates {

struct RowArguments {
  i64 outer;
  i64 length;
  i64 inner;
  // GPU only: the threads that share a row, and how far apart they are in the block. Both are powers of two.
  i64 group;
  i64 spacing;
};

}  // namespace kiln::templates
