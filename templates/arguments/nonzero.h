#pragma once

#include "common.h"

namespace kiln::templates {

struct NonzeroArguments {
  // Set in the first pass.
  i64 counts;
  i64 length;
  i64 chunks;
};

}  // namespace kiln::templates
