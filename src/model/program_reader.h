#pragma once

// From `models/model.json` to a program.

#include "model/archive.h"
#include "model/input_check.h"
#include "model/program.h"

namespace kiln::model {

struct ExportedProgram {
  Program program;
  InputCheck input_check;
};

/// The program can run only if its `missing` is empty. Throws `Damage`.
ExportedProgram read_program(const Archive& archive);

}  // namespace kiln::model
