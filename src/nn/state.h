#pragma once

// What loading a module, an optimizer and a checkpoint share.

#include <string>
#include <string_view>
#include <vector>

#include "core/errors.h"
#include "kiln/module.h"

namespace kiln::nn {

/// What `state_dict` lists, but not detached. A tied tensor appears under each of its names.
std::vector<NamedTensors::Item> persistent_tensors(const Module& module);

/// Compares a state with the names and shapes that are wanted from it.
class StateCheck {
 public:
  explicit StateCheck(const NamedTensors& state) : state_(state) {}

  /// Undefined when the state has no tensor of that name and shape.
  Tensor take(const std::string& name, const Dims& shape, bool is_required = true);
  /// What is left over counts as unexpected.
  IncompatibleKeys keys() const;
  /// Lists every name that does not fit, if there is one. `subject` is the state, and `target` its taker.
  void refuse_misfit(OpName op, std::string_view subject, std::string_view target) const;

 private:
  const NamedTensors& state_;
  std::vector<std::string> taken_;
  IncompatibleKeys keys_;
  /// One for each misshapen name.
  std::vector<std::string> shapes_;
};

/// A load that has passed its checks.
class ModuleLoad {
 public:
  ModuleLoad(OpName op, std::string_view subject, const Module& module, const NamedTensors& state,
             bool strict);

  IncompatibleKeys run() const;

 private:
  /// Targets, and their sources.
  std::vector<std::pair<Tensor, Tensor>> copies_;
  IncompatibleKeys skipped_;
};

inline constexpr std::string_view version_name = "format_version";

Tensor version_tensor(std::int64_t version);
/// Refuses a state whose version is absent or not `version`. `kind` is what it should be: "a checkpoint".
void check_version(OpName op, std::string_view subject, std::string_view kind, const NamedTensors& state,
                   std::int64_t version);

}  // namespace kiln::nn
