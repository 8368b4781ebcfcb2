#pragma once

// Sharing memory with other tensor libraries, without a copy.

#include "kiln/tensor.h"

/// Defined by <dlpack/dlpack.h>, which only code that looks inside needs.
struct DLManagedTensor;

namespace kiln {

struct DLPackOptions {
  /// Do not wait for a GPU's queued work: the receiver uses the current stream, or orders its own after it.
  bool non_blocking = false;
};

/// Shares a tensor. Its memory lives at least until the receiver calls the result's `deleter`, once. On a GPU
/// it also outlives the work that the receiver has queued by then, on any stream of the primary context.
KILN_API DLManagedTensor* to_dlpack(const Tensor& tensor, const DLPackOptions& options = {});

/// Takes ownership: the `deleter` is called when the last tensor on the memory is gone and the work queued on
/// it is done. If this throws, ownership stays with the caller.
KILN_API Tensor from_dlpack(DLManagedTensor* managed);

}  // namespace kiln
