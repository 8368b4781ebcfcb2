#pragma once

// Running a program eagerly, which gives autograd, errors and both devices at no cost.

#include "model/program.h"

namespace kiln::model {

/// `state` has a tensor for each of the program's, and the inputs have been checked.
std::vector<Tensor> run_program(const Program& program, std::span<Tensor* const> state, TensorList inputs,
                                Device device);

}  // namespace kiln::model
