#pragma once

// Starting warm: record what a run uses in a manifest, compile that into a bundle, and run from the bundle
// with no compiler. A bundle holds machine code, so load only those that you would link.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kiln/api.h"
#include "kiln/device.h"

namespace kiln {

/// `KILN_RECORD`: adds each operation from now on to a manifest, as soon as it is first used. Several
/// processes may share one. An empty path stops recording.
KILN_API void record_manifest(std::string_view path);

/// `KILN_BUNDLE`: takes kernels from this bundle before the disk cache or a compiler. Load it before the
/// first operation. A damaged one is an error; one for another target or release is accepted, and serves
/// nothing.
KILN_API void load_bundle(std::string_view path);
/// The same from memory, such as bytes linked into the program. They are copied.
KILN_API void load_bundle(std::span<const std::byte> bytes);

/// Loads now every kernel of the bundles' operations, so that no request waits for one. What a bundle lacks
/// for this device or release is compiled, or is an error under `KILN_COMPILE=never`. Returns their number.
/// On a GPU it also plans the recorded convolutions and matrix products.
KILN_API std::int64_t preload(Device device = default_device());

struct BundleOptions {
  /// "sm_90", "compute_90" (PTX, for that GPU and all later ones), "x86-64-v3", or "host" for this CPU's
  /// level.
  std::vector<std::string> targets{"host"};
  /// Compiles side by side; 0 for one on each core.
  int jobs = 0;
  /// Called after each kernel, by one thread at a time.
  std::function<void(std::int64_t done, std::int64_t total)> progress{};
};

/// What `kiln-cache build` does. The inputs are paths of manifests or of older bundles. It needs no GPU,
/// gives the same bytes for the same inputs and compilers, and replaces `output` only when all has succeeded.
KILN_API void build_bundle(const std::vector<std::string>& inputs, std::string_view output,
                           const BundleOptions& options = {});

}  // namespace kiln
