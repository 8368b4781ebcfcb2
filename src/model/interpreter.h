#pragma once

// Running a program eagerly, which gives autograd, errors and both devices at no cost.

#include "model/program.h"

namespace kiln::model {

class Schedules;

/// For errors and profiles.
std::string place_of(const Node& node);

/// `state` has a tensor for each of the program's, and the inputs have been checked.
std::vector<Tensor> run_program(const Program& program, std::span<Tensor* const> state, TensorList inputs,
                                Device device, Schedules* schedules);

}  // namespace kiln::model
