#include "launch/cpu_features.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace kiln::launch {

const CpuFeatures& cpu_features() {
  static const CpuFeatures features = [] {
    CpuFeatures found;
#ifdef __x86_64__
    __builtin_cpu_init();
    found.has_pair_dot = __builtin_cpu_supports("avx512bf16");
    found.has_wide_short_dot = __builtin_cpu_supports("avx512vnni");
    // clang 14's builtin does not know AVX-VNNI.
    unsigned bits = 0;
    unsigned unused = 0;
    __get_cpuid_count(7, 1, &bits, &unused, &unused, &unused);
    found.has_short_dot = (bits & bit_AVXVNNI) != 0;
#endif
    return found;
  }();
  return features;
}

}  // namespace kiln::launch
