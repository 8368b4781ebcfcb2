#pragma once

// Matrix products by cuBLASLt, which is opened on first use.

#include "backends/backend.h"
#include "kiln/dtype.h"

namespace kiln::backend {

/// A batch of matrices whose rows are dense or, if `transposed`, whose columns are. Strides count elements.
struct GemmOperand {
  char* data = nullptr;
  bool transposed = false;
  /// From one dense row or column to the next.
  std::int64_t leading = 0;
  /// 0 repeats one matrix.
  std::int64_t batch_stride = 0;
};

/// `out[m, n] = alpha * a[m, k] * b[k, n] + beta * out + bias[n]` for each matrix of a batch. No size is 0,
/// and `out` is not transposed.
struct Gemm {
  DType dtype = float32;
  std::int64_t batch = 1;
  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t k = 0;
  GemmOperand a{};
  GemmOperand b{};
  GemmOperand out{};
  double alpha = 1;
  double beta = 0;
  /// Dense, or null.
  const void* bias = nullptr;
};

// `has_gemm` says whether the library is installed and serves the dtype. `submit_gemm` may then be called; it
// returns false when the library refuses this product, whose `out` is then undefined.

namespace cuda {
bool has_gemm(DType dtype);
bool submit_gemm(Stream& stream, const Gemm& gemm);
}  // namespace cuda

}  // namespace kiln::backend
