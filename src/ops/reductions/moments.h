#pragma once

#include "launch/definition.h"

namespace kiln::ops {

struct Moments {
  jit::Expr count;
  jit::Expr mean;
  /// The sum of squared distances from the mean.
  jit::Expr squares;
};

/// Makes the recipe a reduction of the float `x` in one pass, by Chan's update, which subtracts no large
/// sums.
Moments reduce_moments(launch::RecipeBuilder& builder, const jit::Expr& x);

}  // namespace kiln::ops
