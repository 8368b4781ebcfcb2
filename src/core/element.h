#pragma once

// One element in host memory, to and from a Scalar.

#include "core/errors.h"

namespace kiln {

Scalar read_element(const void* address, DType dtype);

/// Converts as a kernel's cast does: an integer wraps, and a float that is too large becomes infinite.
void write_element(void* address, DType dtype, Scalar value);

/// Refuses a value that the dtype cannot hold. As in PyTorch, uint8 takes a small negative integer, which
/// wraps.
void check_fits(OpName op, Scalar value, DType dtype);

/// The largest finite value of a float dtype.
double largest_finite(DType dtype);

}  // namespace kiln
