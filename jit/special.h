#pragma once

// The rarer functions of expressions, and those that are written in terms of the others.

#include <initializer_list>

#include "jit/expr.h"

namespace kiln::jit {

/// Both are false and true for an integer.
Expr is_inf(const Expr& x);
Expr is_finite(const Expr& x);

/// On integers. A count that is negative, or not below the type's width, shifts every bit out.
Expr shift_left(const Expr& x, const Expr& count);
Expr shift_right(const Expr& x, const Expr& count);

// On floats only.
Expr acosh(const Expr& x);
Expr asinh(const Expr& x);
Expr atanh(const Expr& x);
Expr erfc(const Expr& x);
Expr erfinv(const Expr& y);
Expr hypot(const Expr& a, const Expr& b);
Expr lgamma(const Expr& x);
/// The derivative of `lgamma`.
Expr digamma(const Expr& x);
Expr one_plus_exp(const Expr& x);
/// `1 / (1 + exp(-x))`.
Expr logistic(const Expr& x);
/// `(1 + erf(x / sqrt(2))) / 2`, but any value for a NaN.
Expr normal_distribution(const Expr& x);
/// `log(1 + exp(x))`, which does not overflow.
Expr log1p_exp(const Expr& x);
/// The coefficients start with the constant one.
Expr polynomial(const Expr& x, std::initializer_list<double> coefficients);

}  // namespace kiln::jit
