#pragma once

// The inside of a module.

#include <list>
#include <unordered_set>

#include "core/errors.h"
#include "kiln/module.h"

namespace kiln::nn {

struct NamedSlot {
  std::string name;
  Tensor tensor;
  bool is_persistent = true;
};

/// Lists, because users hold references to the tensors.
struct [[gnu::visibility("hidden")]] Module::Members {
  std::list<NamedSlot> parameters;
  std::list<NamedSlot> buffers;
  std::vector<std::pair<std::string, std::unique_ptr<Module>>> children;
  /// Of all three.
  std::unordered_set<std::string> names;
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
