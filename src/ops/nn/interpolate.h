#pragma once

#include "core/errors.h"
#include "kiln/functional.h"

namespace kiln::ops {

/// `interpolate` along so many axes, as ATen has it: a size may come with a scale factor for each axis, which
/// places the pixels where it is positive.
Tensor upsample(OpName op, int axes, const Tensor& input, const InterpolateOptions& options);

}  // namespace kiln::ops
