#pragma once

#include "jit/recipe.h"

namespace kiln::jit {

/// Whether every value of `x` is a bfloat16 already, because it only picks among such values or changes their
/// signs. Storing it then needs no rounding, which would be most of the work.
bool is_exact_bf16(const Expr& x, const Recipe& recipe);

/// `x`, with a last change of sign made on the bits, so that the compiler can leave a bfloat16 unwidened.
Expr with_sign_in_bits(const Expr& x);

}  // namespace kiln::jit
