#pragma once

// Instructions that only some CPUs of a level have. A kernel of that level holds code for them, and is told
// whether it may run it.

namespace kiln::launch {

struct CpuFeatures {
  /// AVX-512's `vdpbf16ps`.
  bool has_pair_dot = false;
  /// VNNI's `vpdpwssd`, in AVX-512's encoding and in AVX's.
  bool has_wide_short_dot = false;
  bool has_short_dot = false;
};

const CpuFeatures& cpu_features();

}  // namespace kiln::launch
