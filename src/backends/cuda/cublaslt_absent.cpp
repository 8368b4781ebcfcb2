// Matrix products in a build without cuBLASLt's header: the template serves them all.

#include "backends/gemm.h"

namespace kiln::backend::cuda {

bool has_gemm(DType /*dtype*/) { return false; }
bool submit_gemm(Stream& /*stream*/, const Gemm& /*gemm*/) { return false; }

}  // namespace kiln::backend::cuda
