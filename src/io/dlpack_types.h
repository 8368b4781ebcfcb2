#pragma once

// DLPack's own types, for the C API.

#include <dlpack/dlpack.h>

#include <functional>

#include "kiln/tensor.h"

namespace kiln::io {

DLDataType to_dl_type(DType dtype);

/// A tensor on the same memory. The deleter is that of `from_blob`, and may be empty.
Tensor borrow_dl_tensor(const DLTensor& source, std::function<void(void*)> deleter);

}  // namespace kiln::io
