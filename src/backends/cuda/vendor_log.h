#pragma once

// A refusal by cuBLASLt or cuDNN is no error, since kiln's own kernel then runs. It is only slower, so
// KILN_LOG=vendor tells of it: once for each distinct call, and with totals when the process ends.

#include <string>

#include "backends/convolution.h"
#include "backends/gemm.h"

namespace kiln::backend::cuda {

/// Why a library did not serve a call; empty if it did.
using Refused = std::string;

/// These return whether the call was served.
bool log_vendor_call(const Gemm& gemm, const Refused& refused);
bool log_vendor_call(const Convolution& convolution, const Refused& refused);

}  // namespace kiln::backend::cuda
