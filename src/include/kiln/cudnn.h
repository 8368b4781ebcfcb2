#pragma once

// Settings of convolutions on a GPU, for the whole process. A call overrides the environment variable that it
// names.

#include <string_view>

#include "kiln/api.h"

namespace kiln {

/// `KILN_CUDNN_TF32`: 0 or 1. Whether float32 convolutions may use tensor cores, which keep 10 bits of each
/// operand's fraction and sum in float32. It is on by default, as `torch.backends.cudnn.allow_tf32` is.
KILN_API void set_cudnn_allow_tf32(bool allowed);
KILN_API bool cudnn_allow_tf32();

/// `KILN_CUDNN_LIBRARY`: the library's file, or "none" to use kiln's own convolution kernels. It is read
/// once, at the first convolution on a GPU.
KILN_API void set_cudnn_library(std::string_view file);

}  // namespace kiln
