#pragma once

// Running a program eagerly, which gives autograd, errors and both devices at no cost.

#include <unordered_set>

#include "model/program.h"

namespace kiln::model {

class Schedules;

/// For errors and profiles.
std::string place_of(const Node& node);

/// How far dry runs have got. A call that has one takes both sides of each `cond`, and turns each loop twice.
struct Coverage {
  std::unordered_set<const Node*> finished;
  std::string last_error;
};

/// `state` has a tensor for each of the program's, and the inputs have been checked.
std::vector<Tensor> run_program(const Program& program, std::span<Tensor* const> state, TensorList inputs,
                                Device device, Schedules* schedules, Coverage* coverage = nullptr);

}  // namespace kiln::model
