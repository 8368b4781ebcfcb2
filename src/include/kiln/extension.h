#pragma once

// For libraries that are built on kiln and do work of their own on its tensors, as kiln-distributed does.

#include <functional>
#include <string>

#include "kiln/stream.h"
#include "kiln/tensor.h"

namespace kiln {

/// Calls `work` with the `CUstream`, null on the CPU, while the device's context is current.
KILN_API void with_native_stream(const Stream& stream, const std::function<void(void*)>& work);

/// The `dlopen` handle of one of NVIDIA's libraries, such as "libnccl.so.2", from wherever kiln finds NVRTC.
/// Never close it.
KILN_API void* open_cuda_library(const std::string& name);

/// Call it before writing through `data_ptr`, so that backward can tell that a saved tensor has changed.
/// Refuses a tensor whose elements overlap, in the name of `operation`.
KILN_API void count_write(const Tensor& tensor, std::string_view operation);

namespace autograd {

/// From a hook or a derivative: calls `callback` when this thread's outermost `backward` has done the rest of
/// its work. Callbacks run in the order given, and not at all after an exception.
KILN_API void after_backward(std::function<void()> callback);

}  // namespace autograd
}  // namespace kiln
