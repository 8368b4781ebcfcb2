#pragma once

// What the tests that run on every rank share.

#include <string>
#include <vector>

#include "kiln/data_parallel.h"
#include "kiln/nn.h"

namespace kiln::test {

/// Another group of all ranks: on NCCL alone under --nccl-ranks, else the launcher's.
distributed::ProcessGroup new_group(const distributed::GroupOptions& options = {});
/// The group whose device is the default one.
const distributed::ProcessGroup& group();

/// Runs the named job of scenarios.cpp, and returns its exit status.
int run_scenario(const std::vector<std::string>& arguments);

/// Values in [-1, 1] that only the shape and the salt decide.
Tensor pattern(const Dims& shape, int salt, Device device = default_device());

/// Two layers, whose weights the salt decides.
struct Net : nn::Layer {
  explicit Net(int salt, Device device = default_device());
  Tensor forward(const Tensor& x) const override { return output(hidden(x).relu()); }

  nn::Linear& hidden = register_module("hidden", nn::Linear(6, 40));
  nn::Linear& output = register_module("output", nn::Linear(40, 3));
};

/// 24, or the multiple of it that the ranks divide.
int samples_per_step();
/// The part that `rank` of `ranks` has of the samples of a step.
Tensor batch(int step, int rank, int ranks, Device device = default_device());
inline Tensor loss_of(const Tensor& outputs) { return (outputs * outputs).mean(); }

}  // namespace kiln::test
