#pragma once

// Which dtype each slot has and each argument is converted to: inside the file's autocast regions, and under
// a dtype that the user asks for.

#include "model/program.h"

namespace kiln::model {

/// Sets the slots' dtypes and the arguments' casts anew, from the file's own dtypes.
void set_precision(Program& program, std::optional<DType> dtype);

/// Each slot's dtype under `dtype`, without changing the program.
std::vector<std::optional<DType>> slot_dtypes(const Program& program, std::optional<DType> dtype);

}  // namespace kiln::model
