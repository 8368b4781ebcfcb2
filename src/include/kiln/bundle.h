#pragma once

// Starting warm: compile a model, or the manifest of a recorded run, into a bundle, and run from the bundle
// with no compiler. A bundle holds machine code, so load only those that you would link.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kiln/api.h"
#include "kiln/device.h"
#include "kiln/dtype.h"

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
  /// The `ModelOptions` with which the models among the inputs will be loaded.
  std::optional<DType> dtype{};
  std::optional<DType> weights{};
};

/// What `kiln-cache build` does. The inputs are paths of exported models, of manifests or of older
/// bundles. It runs no model, needs no GPU, gives the same bytes for the same inputs and compilers, and
/// replaces `output` only when all has succeeded.
KILN_API void build_bundle(const std::vector<std::string>& inputs, std::string_view output,
                           const BundleOptions& options = {});

}  // namespace kiln
