#pragma once

// Sizes of a model's inputs that the file allows, few but unlike each other.

#include "model/program_reader.h"

namespace kiln::model {

/// The shape of each input. That of a number is its value.
using Sample = std::vector<Dims>;

/// The first is the export's own example. The others have sizes of 1, and small, ordinary and large ones.
std::vector<Sample> ordinary_samples(const ExportedProgram& exported);

/// Those with sizes of 0 and 2, at which operations may take other ways but speed is of no account.
std::vector<Sample> corner_samples(const ExportedProgram& exported);

/// Tensors on the CPU. Only the numbers have values.
std::vector<Tensor> inputs_for(const Program& program, const Sample& sample);

}  // namespace kiln::model
