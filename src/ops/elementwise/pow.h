#pragma once

#include "ops/elementwise/elementwise.h"

namespace kiln::ops {

/// The quickest definition of `pow` for an exponent that is this number.
const Elementwise& pow_for(Scalar exponent);

}  // namespace kiln::ops
