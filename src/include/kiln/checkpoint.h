#pragma once

// All that a training run needs in order to go on, in one .safetensors file. See docs/checkpoints.md.
//
//     const kiln::nn::CheckpointParts run{{"model", net}, {"optimizer", optimizer}, {"schedule", schedule}};
//     kiln::nn::save_checkpoint("run.safetensors", run, {{"epoch", kiln::tensor(3)}});

#include <concepts>
#include <functional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "kiln/io.h"
#include "kiln/module.h"
#include "kiln/optim.h"

namespace kiln::nn {

/// A module, an optimizer, a learning-rate schedule, a gradient scaler, a `Generator`, or a class of your
/// own.
template <class Object>
concept Stateful = requires(Object& object, const NamedTensors& state) {
  { std::as_const(object).state_dict() } -> std::convertible_to<NamedTensors>;
  object.load_state_dict(state);
};

/// An object, to which it only refers, and its name in the file. One that is const can only be saved.
class CheckpointPart {
 public:
  /// The name has no dot.
  template <class Object>
  requires Stateful<std::remove_const_t<Object>> CheckpointPart(std::string name, Object& object)
      : name_(std::move(name)),
        save_([&object] { return NamedTensors(std::as_const(object).state_dict()); }) {
    if constexpr (Stateful<Object>)
      load_ = [&object](const NamedTensors& state) { object.load_state_dict(state); };
    // A module that declares its own `load_state_dict` is loaded through that.
    if constexpr (requires { &Object::load_state_dict; }) {
      if constexpr (std::same_as<decltype(&Object::load_state_dict), decltype(&Module::load_state_dict)>)
        module_ = &object;
    }
    if constexpr (std::derived_from<Object, optim::Optimizer>) is_optimizer_ = true;
    if constexpr (std::derived_from<Object, Generator>) generator_ = &object;
  }
  template <class Object>
  CheckpointPart(std::string name, const Object&& object) = delete;

  const std::string& name() const { return name_; }
  /// Null unless the object is one. Under data parallelism, each rank's is saved.
  const Generator* generator() const { return generator_; }

 private:
  friend class CheckpointFile;

  std::string name_;
  std::function<NamedTensors()> save_;
  std::function<void(const NamedTensors&)> load_;
  const Module* module_ = nullptr;
  const Generator* generator_ = nullptr;
  bool is_optimizer_ = false;
};

using CheckpointParts = std::vector<CheckpointPart>;

struct LoadCheckpointOptions {
  /// Whether the file may hold parts besides those that are asked for.
  bool ignore_other_parts = false;
};

/// Writes the parts, the default generator's state and `extra`, such as `{{"epoch", kiln::tensor(3)}}`.
/// Whatever happens, the path holds the whole old checkpoint or the whole new one.
KILN_API void save_checkpoint(const std::string& path, const CheckpointParts& parts,
                              const NamedTensors& extra = {});
/// Restores the parts and the default generator, and returns `extra` on the CPU. If the file has other parts
/// than these, or if any does not fit, it throws and nothing has changed.
KILN_API NamedTensors load_checkpoint(const std::string& path, const CheckpointParts& parts,
                                      const LoadCheckpointOptions& options = {});

// The same for the two parts "model" and "optimizer".
KILN_API void save_checkpoint(const std::string& path, const Module& model, const optim::Optimizer& optimizer,
                              const NamedTensors& extra = {});
KILN_API NamedTensors load_checkpoint(const std::string& path, Module& model, optim::Optimizer& optimizer);

/// One part's `state_dict`, or for "extra" the extra tensors, on the CPU. It restores nothing.
KILN_API NamedTensors read_checkpoint(const std::string& path, const std::string& part);

}  // namespace kiln::nn
