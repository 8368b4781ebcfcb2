#pragma once

#include "common.h"

namespace kiln::templates {

struct BagsArguments {
  i64 columns;
  i64 row_stride;
  i64 bounds_stride;
  i64 index_count;
};

}  // namespace kiln::templates
