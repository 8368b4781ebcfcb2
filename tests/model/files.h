#pragma once

// The exported models of data/, which data/make.py wrote along with PyTorch's answers.

#include <cstdlib>
#include <string>

#include "support/testing.h"

namespace kiln::test {

/// KILN_TEST_DATA names the tests' folder where they run away from their source.
inline std::string model_file(const std::string& name) {
  const char* folder = std::getenv("KILN_TEST_DATA");
  return std::string(folder != nullptr ? folder : KILN_TESTS_FOLDER) + "/model/data/" + name;
}

inline Model exported(const std::string& name, const ModelOptions& options = {}) {
  return load_model(model_file(name + ".pt2"), options);
}

inline Tensor answer(const std::string& name) {
  return load_safetensors(model_file("answers.safetensors"))[name];
}

inline Tensor parameter(const nn::Module& module, const std::string& name) {
  return NamedTensors(module.named_parameters())[name];
}

/// The name of a file in both forms, from both versions of PyTorch.
inline std::vector<std::string> every_form(const std::string& name) {
  return {name, name + "-decomposed", name + "-2.10", name + "-decomposed-2.10"};
}

inline constexpr Tolerance like_pytorch{1e-3, 2e-4};

}  // namespace kiln::test
