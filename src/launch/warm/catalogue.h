#pragma once

// Between the lines of a manifest and the kernels that they stand for.

#include <vector>

#include "jit/kernel_store.h"
#include "jit/variant.h"
#include "launch/definition.h"
#include "launch/warm/manifest.h"

namespace kiln::launch {

/// With no variant, and the same for a definition and its shortcuts.
ManifestEntry manifest_entry(const Definition& definition, const Signature& signature);

/// The entry as one that the other platform's bundles leave out.
ManifestEntry only_for(jit::Platform platform, ManifestEntry entry);

/// The companions of a definition that is made at run time, which follow from its text and its signature.
using CompanionFinder = std::vector<ManifestEntry> (*)(const ManifestEntry& entry);

/// A kind of definition may have one of these, at namespace scope.
struct CompanionRegistration {
  CompanionRegistration(std::string_view kind, CompanionFinder finder);
};

struct KernelChoice {
  const Definition* definition;
  Signature signature;
  jit::Variant variant;
};

/// The result refers to `recipe`, which must be the choice's.
jit::KernelRequest request_for(const KernelChoice& choice, const jit::Recipe& recipe,
                               const jit::Target& target);

/// Every kernel that the manifest's operations can need on the platform, at any shape, each once and in a
/// fixed order. Throws `kiln::Error` for a line that this release cannot make a kernel from.
std::vector<KernelChoice> kernels_for(const Manifest& manifest, jit::Platform platform);

}  // namespace kiln::launch
