#pragma once

// The kernels that write a whole tensor, for targets that need no checks because they are new.

#include "core/tensor_impl.h"
#include "launch/definition.h"

namespace kiln::ops {

/// One input to one output, converting the dtype.
extern const launch::Definition copy_definition;
/// One number to one output.
extern const launch::Definition fill_definition;

/// Broadcasts and converts, between any two devices.
void copy_into(const Tensor& target, const Tensor& source, bool non_blocking = false);
void fill_into(const Tensor& target, Scalar value);

}  // namespace kiln::ops
