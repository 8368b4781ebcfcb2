#pragma once

// The inside of a module.

#include <list>
#include <unordered_map>
#include <unordered_set>

#include "core/errors.h"
#include "kiln/module.h"

namespace kiln::nn {

struct NamedSlot {
  std::string name;
  Tensor tensor;
  bool is_persistent = true;
};

/// For a module that `to` must not convert tensor by tensor, as an exported model. A parent's `to` obeys it
/// too.
class ConversionRules {
 public:
  using Choices = std::unordered_map<const TensorImpl*, DType>;

  virtual ~ConversionRules() = default;
  /// Tensors that it has not registered, and that move with it.
  virtual std::vector<Tensor> constants() const = 0;
  /// Adds the dtype that each of its tensors takes when `dtype` is asked for.
  virtual void choose_dtypes(DType dtype, Choices& choices) const = 0;
  /// Called once all tensors have been converted.
  virtual void follow(const ToOptions& options) = 0;
};

/// Lists, because users hold references to the tensors.
struct [[gnu::visibility("hidden")]] Module::Members {
  std::list<NamedSlot> parameters;
  std::list<NamedSlot> buffers;
  std::vector<std::pair<std::string, std::unique_ptr<Module>>> children;
  /// Of all three.
  std::unordered_set<std::string> names;
  std::unique_ptr<ConversionRules> rules;
  /// In an exported model, an operation that was traced in the present mode and would differ in the other.
  std::string mode_witness;
};

struct ModuleAccess {
  static Module::Members& members(const Module& module) {
    if (!module.members_)
      fail("Module", "it has been moved from; use the reference that registering it returned");
    return *module.members_;
  }

  /// Calls `visit(prefix, members)` for the module and then for each descendant. A prefix ends with a dot.
  template <class Visit>
  static void walk(const Module& module, const Visit& visit, const std::string& prefix = {}) {
    visit(prefix, members(module));
    for (const auto& [name, child] : members(module).children) walk(*child, visit, prefix + name + ".");
  }
};

}  // namespace kiln::nn
