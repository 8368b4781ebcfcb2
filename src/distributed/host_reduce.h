#pragma once

#include <cstddef>
#include <span>

#include "kiln/distributed.h"

namespace kiln::distributed {

/// Combines two or more arrays of `bytes` each, in their order, into `result`, which may be one of them. A
/// NaN wins a minimum or a maximum, and integers wrap. There is no half precision.
///
/// These are plain loops and not generated kernels, so that a bundle recorded by one process serves several.
void reduce_on_host(std::span<const std::byte* const> parts, std::byte* result, std::size_t bytes,
                    DType dtype, ReduceOp op);

}  // namespace kiln::distributed
