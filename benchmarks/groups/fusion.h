#pragma once

// GELU written as its formula: fused in kiln, eager in libtorch. compiled_worker.py gives it to
// torch.compile.

#include "large.h"

namespace benchmark {

inline void add_fusion_cases(Cases& cases) {
  const auto prepare = []() -> Work {
    const auto formula = [](auto x) {
      return 0.5 * x * (1 + tanh(0.7978845608 * (x + 0.044715 * x * x * x)));
    };
#ifdef BENCHMARK_LIBTORCH
    return [a = matrix(), formula] { return formula(a); };
#else
    return [a = matrix(), fused = kiln::fuse(formula)] { return fused(a); };
#endif
  };
  cases.push_back({"fusion", "GELU's formula", prepare, 2 * matrix_bytes});
}

}  // namespace benchmark
