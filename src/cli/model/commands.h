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

struct Timing {
  /// With 0, the calls of about two seconds.
  int iterations = 0;
  bool profiles = false;
  /// A file to write, unless it is empty.
  std::string trace;
};

int describe_model(const std::string& path);
/// Prints the outputs if `output` is empty.
int run_model(const ModelArguments& arguments, const std::string& output);
int time_model(const ModelArguments& arguments, const Timing& timing);

}  // namespace kiln::cli
