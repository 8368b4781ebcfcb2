#pragma once

// What has been noted so far, so that each use becomes lines of a manifest only once.

#include <unordered_set>
#include <vector>

#include "jit/variant.h"
#include "launch/definition.h"
#include "launch/warm/manifest.h"

namespace kiln::launch {

struct Use {
  const Definition* definition;
  Signature signature;
  jit::Variant variant;
  /// Set if only this one needs it.
  std::optional<jit::Platform> platform;

  friend bool operator==(const Use&, const Use&) = default;
};

struct HashUse {
  std::size_t operator()(const Use& use) const {
    return reinterpret_cast<std::uintptr_t>(use.definition) + 31 * use.signature.hash() +
           use.variant.accesses;
  }
};

struct Notebook {
  std::unordered_set<Use, HashUse> written{};
  /// Each with its dtype.
  std::unordered_set<std::string> hints{};
  /// Where a dry run's lines go. Those of a real run go to a file.
  Manifest manifest{};
};

}  // namespace kiln::launch
