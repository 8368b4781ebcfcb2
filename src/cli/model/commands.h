#pragma once

// The commands of kiln-model. Each returns the exit status, or throws what should be reported.

#include <string>
#include <vector>

#include "kiln/model.h"

namespace kiln::cli {

struct ModelArguments {
  std::string model;
  /// Each is a .safetensors or .npz file, or NAME=FILE.npy.
  std::vector<std::string> inputs;
  ModelOptions options;
};

int describe_model(const std::string& path);
/// Prints the outputs if `output` is empty.
int run_model(const ModelArguments& arguments, const std::string& output);
/// With 0 iterations, runs for about two seconds.
int time_model(const ModelArguments& arguments, int iterations);

}  // namespace kiln::cli
