#pragma once

// The tensors of a model's parameters, buffers and constants.

#include "model/archive.h"
#include "model/program.h"

namespace kiln::model {

/// One for each of the program's state, in its slot's dtype. Tied weights are one tensor, and views of one
/// storage stay so. Throws `Damage`.
std::vector<Tensor> read_state(const Archive& archive, const Program& program, Device device);

}  // namespace kiln::model
