#pragma once

// The parts that a network is built from. A module's members are references to what it has registered:
//
//     struct Net : kiln::nn::Layer {
//       kiln::nn::Linear& hidden = register_module("hidden", kiln::nn::Linear(784, 128));
//       kiln::Tensor& scale = register_parameter("scale", kiln::ones({128}));
//
//       kiln::Tensor forward(const kiln::Tensor& x) const override { return hidden(x).relu() * scale; }
//     };

#include <concepts>
#include <iosfwd>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "kiln/io.h"
#include "kiln/tensor.h"

namespace kiln::nn {

struct LoadStateOptions {
  /// When false, the names that do not fit are skipped and returned, and the rest is loaded.
  bool strict = true;
};

/// The names that a load skipped.
struct IncompatibleKeys {
  /// In the module, but not in the state.
  std::vector<std::string> missing_keys;
  /// In the state, but not in the module.
  std::vector<std::string> unexpected_keys;
  /// In both, with different shapes.
  std::vector<std::string> misshapen_keys;
};

struct BufferOptions {
  /// Whether `state_dict` holds it.
  bool persistent = true;
};

/// Where a module keeps one of its parameters or buffers. Assigning to `*tensor` replaces it.
struct TensorSlot {
  std::string name;
  Tensor* tensor;
  bool is_parameter;
  /// Whether `state_dict` holds it.
  bool is_persistent;
};

/// Owns parameters, buffers and other modules, by name. It can be moved but not copied, and the references
/// that registering returns stay valid when it moves. Threads may share one in eval mode.
class KILN_API Module {
 public:
  Module();
  Module(Module&& other) noexcept;
  Module& operator=(Module&&) = delete;
  virtual ~Module();

  // A name is not empty, has no dot, and is used once. An undefined tensor is left out of every list.

  /// Makes a floating-point tensor require grad. Assigning to the result replaces the parameter, so
  /// `head.weight = embedding.weight` ties two.
  Tensor& register_parameter(std::string name, Tensor tensor);
  /// State that no optimizer changes, such as a running mean.
  Tensor& register_buffer(std::string name, Tensor tensor, const BufferOptions& options = {});
  template <std::derived_from<Module> Child>
  Child& register_module(const std::string& name, Child child) {
    return register_module(name, std::make_unique<Child>(std::move(child)));
  }
  /// For a module whose type is chosen at run time.
  template <std::derived_from<Module> Child>
  Child& register_module(const std::string& name, std::unique_ptr<Child> child) {
    return static_cast<Child&>(adopt(name, std::move(child)));
  }

  // These cover all descendants in PyTorch's order, with dotted names. A tied tensor appears once.
  std::vector<Tensor> parameters() const;
  std::vector<std::pair<std::string, Tensor>> named_parameters() const;
  std::vector<Tensor> buffers() const;
  std::vector<std::pair<std::string, Tensor>> named_buffers() const;

  /// Its own parameters and then its own buffers, also those that are undefined or tied.
  std::vector<TensorSlot> slots();

  /// The direct children.
  std::vector<std::pair<std::string, Module*>> named_children();
  /// This module, whose name is empty, and all its descendants.
  std::vector<std::pair<std::string, Module*>> named_modules();
  /// Those of them that have a type: `for (auto* conv : net.modules<Conv2d>())`.
  template <std::derived_from<Module> Kind = Module>
  std::vector<Kind*> modules() {
    std::vector<Kind*> found;
    for (const auto& item : named_modules()) {
      if (auto* module = dynamic_cast<Kind*>(item.second)) found.push_back(module);
    }
    return found;
  }
  /// Calls `function(module)` for each descendant and then for this module, so children come before parents.
  template <std::invocable<Module&> Function>
  Module& apply(Function&& function) {
    for (const auto& child : named_children()) child.second->apply(function);
    function(*this);
    return *this;
  }

  /// Sets the mode of this module and its descendants. A new module is training.
  Module& train(bool mode = true);
  Module& eval() { return train(false); }
  bool is_training() const { return is_training_; }

  /// Converts parameters, their gradients and buffers in place, so that every handle to one, such as an
  /// optimizer's, follows. A dtype applies to floating-point tensors and a memory format to those of rank 4.
  Module& to(const ToOptions& options);
  Module& to(Device device, std::optional<DType> dtype = {}) {
    return to({.dtype = dtype, .device = device});
  }
  Module& to(DType dtype) { return to(ToOptions{.dtype = dtype}); }
  Module& to(MemoryFormat memory_format) { return to(ToOptions{.memory_format = memory_format}); }

  /// Drops the gradients, or fills them with zeros.
  void zero_grad(bool set_to_none = true) const;
  /// Freezes or thaws all parameters.
  Module& requires_grad_(bool requires_grad = true);

  /// Parameters and persistent buffers under PyTorch's names. They share the module's memory.
  NamedTensors state_dict() const;
  /// Copies values in, converting dtype, device and layout. If the names or shapes do not fit, the error
  /// lists them all and nothing has changed.
  IncompatibleKeys load_state_dict(const NamedTensors& state, const LoadStateOptions& options = {});
  /// The same two with a .safetensors file. Saving is atomic, and loading takes a .npz file too.
  void save(const std::string& path) const;
  IncompatibleKeys load(const std::string& path, const LoadStateOptions& options = {});

  /// What printing shows between the parentheses after the class's name.
  virtual std::string extra_repr() const;

 private:
  struct Members;
  friend struct ModuleAccess;

  Module& adopt(std::string name, std::unique_ptr<Module> child);

  std::unique_ptr<Members> members_;
  bool is_training_ = true;
};

/// A module from one tensor to one tensor, which can be called and can stand in a `Sequential`. A module with
/// other arguments or results derives from `Module` and declares whatever functions it likes.
class KILN_API Layer : public Module {
 public:
  virtual Tensor forward(const Tensor& input) const = 0;
  Tensor operator()(const Tensor& input) const { return forward(input); }
};

/// The tree of modules, as PyTorch prints it.
KILN_API std::string to_string(const Module& module);
KILN_API std::ostream& operator<<(std::ostream& out, const Module& module);

}  // namespace kiln::nn
