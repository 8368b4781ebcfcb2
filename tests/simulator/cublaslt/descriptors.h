#pragma once

// A test-only cuBLASLt for the simulated driver. It enforces the documented rules on what kiln uses, and
// refuses the rest.

#include <cublasLt.h>

#include <cstdint>
#include <string>

namespace sim::lt {

struct Layout {
  cudaDataType type;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t leading;
  std::int32_t batch = 1;
  std::int64_t batch_stride = 0;
};

struct Operation {
  cublasComputeType_t compute;
  cudaDataType scale;
  std::int32_t transform_a = CUBLAS_OP_N;
  std::int32_t transform_b = CUBLAS_OP_N;
  std::uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  const void* bias = nullptr;
};

struct Preference {
  std::uint64_t workspace = 0;
  std::uint32_t reduction_schemes = CUBLASLT_REDUCTION_SCHEME_MASK;
  /// Of A, B, C and D.
  std::uint32_t alignments[4] = {256, 256, 256, 256};
};

/// The object behind an opaque handle.
template <class T>
T& object(void* handle) {
  return *static_cast<T*>(handle);
}

/// Reports a broken rule to the simulator.
cublasStatus_t violation(const std::string& text);

}  // namespace sim::lt
