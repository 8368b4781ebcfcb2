#pragma once

// Elementwise operations as functions and operators. They broadcast and promote as PyTorch does. Of two
// `Operand`s either may be a number.

#include <optional>

#include "kiln/tensor.h"

namespace kiln {

KILN_API Tensor abs(const Tensor& input);
KILN_API Tensor neg(const Tensor& input);
KILN_API Tensor sign(const Tensor& input);
KILN_API Tensor ceil(const Tensor& input);
KILN_API Tensor floor(const Tensor& input);
KILN_API Tensor trunc(const Tensor& input);
KILN_API Tensor frac(const Tensor& input);
KILN_API Tensor sqrt(const Tensor& input);
KILN_API Tensor rsqrt(const Tensor& input);
KILN_API Tensor reciprocal(const Tensor& input);
KILN_API Tensor square(const Tensor& input);
KILN_API Tensor exp(const Tensor& input);
KILN_API Tensor exp2(const Tensor& input);
KILN_API Tensor expm1(const Tensor& input);
KILN_API Tensor log(const Tensor& input);
KILN_API Tensor log2(const Tensor& input);
KILN_API Tensor log10(const Tensor& input);
KILN_API Tensor log1p(const Tensor& input);
KILN_API Tensor sin(const Tensor& input);
KILN_API Tensor cos(const Tensor& input);
KILN_API Tensor tan(const Tensor& input);
KILN_API Tensor asin(const Tensor& input);
KILN_API Tensor acos(const Tensor& input);
KILN_API Tensor atan(const Tensor& input);
KILN_API Tensor sinh(const Tensor& input);
KILN_API Tensor cosh(const Tensor& input);
KILN_API Tensor tanh(const Tensor& input);
KILN_API Tensor acosh(const Tensor& input);
KILN_API Tensor asinh(const Tensor& input);
KILN_API Tensor atanh(const Tensor& input);
KILN_API Tensor erf(const Tensor& input);
KILN_API Tensor erfc(const Tensor& input);
KILN_API Tensor erfinv(const Tensor& input);
KILN_API Tensor lgamma(const Tensor& input);
/// `sin(pi * input) / (pi * input)`, and 1 at 0.
KILN_API Tensor sinc(const Tensor& input);
KILN_API Tensor deg2rad(const Tensor& input);
KILN_API Tensor rad2deg(const Tensor& input);
KILN_API Tensor sigmoid(const Tensor& input);
KILN_API Tensor relu(const Tensor& input);
KILN_API Tensor logical_not(const Tensor& input);
KILN_API Tensor bitwise_not(const Tensor& input);
KILN_API Tensor isnan(const Tensor& input);
KILN_API Tensor isinf(const Tensor& input);
KILN_API Tensor isfinite(const Tensor& input);
KILN_API Tensor isposinf(const Tensor& input);
KILN_API Tensor isneginf(const Tensor& input);
KILN_API Tensor signbit(const Tensor& input);
/// The inverse of `sigmoid`. With `eps`, the input is first clamped to [eps, 1 - eps].
KILN_API Tensor logit(const Tensor& input, std::optional<double> eps = {});
KILN_API Tensor round(const Tensor& input, const RoundOptions& options = {});
/// By default NaN becomes 0, and the infinities become the dtype's extremes.
KILN_API Tensor nan_to_num(const Tensor& input, std::optional<double> nan = {},
                           std::optional<double> posinf = {}, std::optional<double> neginf = {});

KILN_API Tensor add(const Operand& input, const Operand& other, const AlphaOptions& options = {});
KILN_API Tensor sub(const Operand& input, const Operand& other, const AlphaOptions& options = {});
/// `other - alpha * input`.
KILN_API Tensor rsub(const Operand& input, const Operand& other, const AlphaOptions& options = {});
KILN_API Tensor div(const Operand& input, const Operand& other, const DivOptions& options = {});
KILN_API Tensor mul(const Operand& input, const Operand& other);
KILN_API Tensor floor_divide(const Operand& input, const Operand& other);
KILN_API Tensor remainder(const Operand& input, const Operand& other);
KILN_API Tensor fmod(const Operand& input, const Operand& other);
KILN_API Tensor pow(const Operand& input, const Operand& other);
KILN_API Tensor atan2(const Operand& input, const Operand& other);
KILN_API Tensor hypot(const Operand& input, const Operand& other);
KILN_API Tensor copysign(const Operand& input, const Operand& other);
KILN_API Tensor logaddexp(const Operand& input, const Operand& other);
/// `input * log(other)`, and 0 where `input` is 0.
KILN_API Tensor xlogy(const Operand& input, const Operand& other);
KILN_API Tensor eq(const Operand& input, const Operand& other);
KILN_API Tensor ne(const Operand& input, const Operand& other);
KILN_API Tensor lt(const Operand& input, const Operand& other);
KILN_API Tensor le(const Operand& input, const Operand& other);
KILN_API Tensor gt(const Operand& input, const Operand& other);
KILN_API Tensor ge(const Operand& input, const Operand& other);
KILN_API Tensor logical_and(const Operand& input, const Operand& other);
KILN_API Tensor logical_or(const Operand& input, const Operand& other);
KILN_API Tensor logical_xor(const Operand& input, const Operand& other);
KILN_API Tensor bitwise_and(const Operand& input, const Operand& other);
KILN_API Tensor bitwise_or(const Operand& input, const Operand& other);
KILN_API Tensor bitwise_xor(const Operand& input, const Operand& other);
// A count that is negative, or not below the width of the dtype, shifts every bit out.
KILN_API Tensor bitwise_left_shift(const Operand& input, const Operand& other);
KILN_API Tensor bitwise_right_shift(const Operand& input, const Operand& other);
// NaN wins in the first two, and loses in the others.
KILN_API Tensor maximum(const Operand& input, const Operand& other);
KILN_API Tensor minimum(const Operand& input, const Operand& other);
KILN_API Tensor fmax(const Operand& input, const Operand& other);
KILN_API Tensor fmin(const Operand& input, const Operand& other);
/// Whether each `|input - other|` is at most `atol + rtol * |other|`.
KILN_API Tensor isclose(const Tensor& input, const Tensor& other, double rtol = 1e-5, double atol = 1e-8,
                        bool equal_nan = false);

KILN_API Tensor where(const Tensor& condition, const Operand& input, const Operand& other);
KILN_API Tensor clamp(const Tensor& input, const Operand& min = {}, const Operand& max = {});
KILN_API Tensor clamp_min(const Tensor& input, const Operand& min);
KILN_API Tensor clamp_max(const Tensor& input, const Operand& max);
KILN_API Tensor lerp(const Tensor& input, const Tensor& end, const Operand& weight);
KILN_API Tensor addcmul(const Tensor& input, const Tensor& tensor1, const Tensor& tensor2,
                        const ValueOptions& options = {});
KILN_API Tensor addcdiv(const Tensor& input, const Tensor& tensor1, const Tensor& tensor2,
                        const ValueOptions& options = {});
KILN_API Tensor masked_fill(const Tensor& input, const Tensor& mask, const Operand& value);

/// The dtype that promotion gives these two.
KILN_API DType result_type(const Operand& a, const Operand& b);

// The operators mean what they mean in Python: `/` is true division, and `%` takes the divisor's sign.
inline Tensor operator-(const Tensor& a) { return neg(a); }
inline Tensor operator~(const Tensor& a) { return bitwise_not(a); }
inline Tensor operator+(const Operand& a, const Operand& b) { return add(a, b); }
inline Tensor operator-(const Operand& a, const Operand& b) { return sub(a, b); }
inline Tensor operator*(const Operand& a, const Operand& b) { return mul(a, b); }
inline Tensor operator/(const Operand& a, const Operand& b) { return div(a, b); }
inline Tensor operator%(const Operand& a, const Operand& b) { return remainder(a, b); }
inline Tensor operator&(const Operand& a, const Operand& b) { return bitwise_and(a, b); }
inline Tensor operator|(const Operand& a, const Operand& b) { return bitwise_or(a, b); }
inline Tensor operator^(const Operand& a, const Operand& b) { return bitwise_xor(a, b); }
inline Tensor operator==(const Operand& a, const Operand& b) { return eq(a, b); }
inline Tensor operator!=(const Operand& a, const Operand& b) { return ne(a, b); }
inline Tensor operator<(const Operand& a, const Operand& b) { return lt(a, b); }
inline Tensor operator<=(const Operand& a, const Operand& b) { return le(a, b); }
inline Tensor operator>(const Operand& a, const Operand& b) { return gt(a, b); }
inline Tensor operator>=(const Operand& a, const Operand& b) { return ge(a, b); }

inline Tensor operator+=(const Tensor& a, const Operand& b) { return a.add_(b); }
inline Tensor operator-=(const Tensor& a, const Operand& b) { return a.sub_(b); }
inline Tensor operator*=(const Tensor& a, const Operand& b) { return a.mul_(b); }
inline Tensor operator/=(const Tensor& a, const Operand& b) { return a.div_(b); }
inline Tensor operator%=(const Tensor& a, const Operand& b) { return a.remainder_(b); }
inline Tensor operator&=(const Tensor& a, const Operand& b) { return a.bitwise_and_(b); }
inline Tensor operator|=(const Tensor& a, const Operand& b) { return a.bitwise_or_(b); }
inline Tensor operator^=(const Tensor& a, const Operand& b) { return a.bitwise_xor_(b); }

}  // namespace kiln
