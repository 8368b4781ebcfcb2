#pragma once

#include "ops/elementwise/elementwise.h"

namespace kiln::ops {

/// The exponents that have a definition of their own.
inline constexpr double quick_exponents[] = {2, 3, 0.5, -0.5};

/// The quickest definition of `pow` for an exponent that is this number.
const Elementwise& pow_for(Scalar exponent);

}  // namespace kiln::ops
