#pragma once

// Which dtype each slot has and each argument is converted to: inside the file's autocast regions, and under
// a dtype that the user asks for.

#include "model/program.h"

namespace kiln::model {

/// Sets the slots' dtypes and the arguments' casts anew, from the file's own dtypes.
void set_precision(Program& program, std::optional<DType> dtype);

/// Each slot's dtype under `dtype`, without changing the program.
std::vector<std::optional<DType>> slot_dtypes(const Program& program, std::optional<DType> dtype);

/// Under the caller's autocast, a slot that is to have one of these dtypes takes any of them as it comes.
inline bool is_left_to_autocast(std::optional<DType> dtype) {
  return dtype == float32 || dtype == bfloat16 || dtype == float16;
}

}  // namespace kiln::model
