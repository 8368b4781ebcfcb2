#pragma once

// Several recipes as one.

#include "launch/definition.h"

namespace kiln::launch {

/// Values are numbered from the whole's arguments on through each part's results.
struct Composition {
  struct Part {
    const Definition* definition;
    Signature signature;
    std::vector<int> arguments;
  };

  /// All are joinable, and at most one reduces.
  std::vector<Part> parts;
  std::vector<int> results;
};

/// Throws `kiln::Error` if the parts do not fit each other or the builder's signature.
void compose(RecipeBuilder& builder, const Composition& composition);

}  // namespace kiln::launch
