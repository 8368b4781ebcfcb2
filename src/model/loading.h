#pragma once

// From a file to a program that can run, and its tensors.

#include "core/errors.h"
#include "model/program_reader.h"

namespace kiln::model {

struct LoadedProgram {
  ExportedProgram exported;
  /// One for each of the program's state.
  std::vector<Tensor> state;
};

/// Checks the options, and refuses a model that kiln cannot run.
LoadedProgram load_program(const io::Input& input, const ModelOptions& options, Device device);

/// Reads no weights, and lets the program have something missing.
Program inspect_program(const io::Input& input);

/// For a model with int8 weights.
void refuse_float64(OpName op, std::optional<DType> dtype);

}  // namespace kiln::model
