#pragma once

// The steps of `build_bundle` that need no model.

#include "kiln/bundle.h"
#include "launch/warm/manifest.h"

namespace kiln::launch {

/// Adds the lines of a manifest, or those inside a bundle.
void add_manifest_file(Manifest& manifest, const std::string& path);

/// Compiles the manifest's kernels for the options' targets.
void write_bundle(const Manifest& manifest, const std::string& path, const BundleOptions& options);

}  // namespace kiln::launch
