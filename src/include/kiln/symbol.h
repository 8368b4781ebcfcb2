#pragma once

// What `fuse` passes to a lambda in place of tensors.

#include <concepts>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>

#include "kiln/functional.h"
#include "kiln/tensor.h"

// The operations that a Symbol has as methods and as functions.
// clang-format off
#define KILN_SYMBOL_UNARY(X) \
  X(abs) X(neg) X(sign) X(ceil) X(floor) X(trunc) X(round) X(sqrt) X(rsqrt) X(reciprocal) X(square) X(exp) \
  X(exp2) X(expm1) X(log) X(log2) X(log10) X(log1p) X(sin) X(cos) X(tan) X(asin) X(acos) X(atan) X(sinh) \
  X(cosh) X(tanh) X(erf) X(sigmoid) X(relu) X(silu) X(isnan) X(isinf) X(isfinite) X(logical_not) \
  X(bitwise_not) X(acosh) X(asinh) X(atanh) X(erfc) X(erfinv) X(lgamma) X(sinc) X(frac) X(deg2rad) \
  X(rad2deg) X(signbit) X(isposinf) X(isneginf)
#define KILN_SYMBOL_BINARY(X) \
  X(add) X(sub) X(mul) X(div) X(floor_divide) X(remainder) X(fmod) X(pow) X(atan2) X(maximum) X(minimum) \
  X(eq) X(ne) X(lt) X(le) X(gt) X(ge) X(logical_and) X(logical_or) X(logical_xor) X(bitwise_and) \
  X(bitwise_or) X(bitwise_xor) X(bitwise_left_shift) X(bitwise_right_shift) X(hypot) X(copysign) X(xlogy) \
  X(logaddexp) X(fmax) X(fmin)
// clang-format on

namespace kiln {

struct SymbolNode;

/// A value in a function that is being traced. Operations on it compute nothing: they build the function's
/// graph. They have the names, the promotion, the checks and the derivatives of the tensor operations.
class KILN_API Symbol {
 public:
  /// A constant, which is compiled into the kernel.
  Symbol(Scalar value);
  template <Arithmetic T>
  Symbol(T value) : Symbol(Scalar(value)) {}
  /// A captured tensor. The function keeps the handle, and reads the elements at each call.
  Symbol(const Tensor& tensor);
  explicit Symbol(std::shared_ptr<const SymbolNode> node) : node_(std::move(node)) {}

  /// Any elementwise operation, by the name that a manifest gives it: "mul", "div.floor", "gelu.tanh".
  static Symbol apply(std::string_view operation, List<Symbol> operands);

#define KILN_EACH(name) \
  Symbol name() const { return apply(#name, {*this}); }
  KILN_SYMBOL_UNARY(KILN_EACH)
#undef KILN_EACH
#define KILN_EACH(name) \
  Symbol name(const Symbol& other) const { return apply(#name, {*this, other}); }
  KILN_SYMBOL_BINARY(KILN_EACH)
#undef KILN_EACH

  Symbol add(const Symbol& other, const AlphaOptions& options) const;
  Symbol sub(const Symbol& other, const AlphaOptions& options) const;
  Symbol div(const Symbol& other, const DivOptions& options) const;
  Symbol round(const RoundOptions& options) const;
  Symbol logit(std::optional<double> eps = {}) const;
  Symbol where(const Symbol& condition, const Symbol& other) const {
    return apply("where", {condition, *this, other});
  }
  Symbol clamp(const std::optional<Symbol>& min = {}, const std::optional<Symbol>& max = {}) const;
  Symbol clamp_min(const Symbol& min) const { return clamp(min, {}); }
  Symbol clamp_max(const Symbol& max) const { return clamp({}, max); }
  Symbol lerp(const Symbol& end, const Symbol& weight) const { return apply("lerp", {*this, end, weight}); }
  Symbol addcmul(const Symbol& a, const Symbol& b, const ValueOptions& options = {}) const {
    return apply("addcmul", {*this, a, b, options.value});
  }
  Symbol addcdiv(const Symbol& a, const Symbol& b, const ValueOptions& options = {}) const {
    return apply("addcdiv", {*this, a, b, options.value});
  }
  Symbol masked_fill(const Symbol& mask, const Symbol& value) const {
    return apply("masked_fill", {*this, mask, value});
  }
  Symbol nan_to_num(std::optional<double> nan = {}, std::optional<double> posinf = {},
                    std::optional<double> neginf = {}) const;
  Symbol gelu(const GeluOptions& options = {}) const;
  Symbol to(DType dtype) const;
  /// The same value, through which no gradient passes.
  Symbol detach() const;

  Symbol sum(const Dims& dim = {}, bool keepdim = false) const;
  Symbol mean(const Dims& dim = {}, bool keepdim = false) const;
  Symbol amax(const Dims& dim = {}, bool keepdim = false) const;
  Symbol amin(const Dims& dim = {}, bool keepdim = false) const;

  const std::shared_ptr<const SymbolNode>& node() const { return node_; }

 private:
  std::shared_ptr<const SymbolNode> node_;
};

/// Operands of which at least one is a Symbol; the others are tensors or numbers.
template <class... T>
concept Traced = (std::same_as<T, Symbol> || ...) && (std::convertible_to<T, Symbol> && ...);

#define KILN_EACH(name)         \
  template <Traced A>           \
  Symbol name(const A& input) { \
    return input.name();        \
  }
KILN_SYMBOL_UNARY(KILN_EACH)
#undef KILN_EACH

#define KILN_SYMBOL_FUNCTION(function, name) \
  template <class A, class B>                \
  requires Traced<A, B> Symbol function(const A& input, const B& other) { return Symbol(input).name(other); }
#define KILN_EACH(name) KILN_SYMBOL_FUNCTION(name, name)
KILN_SYMBOL_BINARY(KILN_EACH)
#undef KILN_EACH
KILN_SYMBOL_FUNCTION(clamp_min, clamp_min)
KILN_SYMBOL_FUNCTION(clamp_max, clamp_max)
KILN_SYMBOL_FUNCTION(operator+, add)
KILN_SYMBOL_FUNCTION(operator-, sub)
KILN_SYMBOL_FUNCTION(operator*, mul)
KILN_SYMBOL_FUNCTION(operator/, div)
KILN_SYMBOL_FUNCTION(operator%, remainder)
KILN_SYMBOL_FUNCTION(operator&, bitwise_and)
KILN_SYMBOL_FUNCTION(operator|, bitwise_or)
KILN_SYMBOL_FUNCTION(operator^, bitwise_xor)
KILN_SYMBOL_FUNCTION(operator==, eq)
KILN_SYMBOL_FUNCTION(operator!=, ne)
KILN_SYMBOL_FUNCTION(operator<, lt)
KILN_SYMBOL_FUNCTION(operator<=, le)
KILN_SYMBOL_FUNCTION(operator>, gt)
KILN_SYMBOL_FUNCTION(operator>=, ge)
#undef KILN_SYMBOL_FUNCTION
#undef KILN_SYMBOL_UNARY
#undef KILN_SYMBOL_BINARY

template <Traced A>
Symbol operator-(const A& input) {
  return input.neg();
}
template <Traced A>
Symbol operator~(const A& input) {
  return input.bitwise_not();
}

// These rebind the Symbol on the left, as Python does for a number.
inline Symbol& operator+=(Symbol& a, const Symbol& b) { return a = a.add(b); }
inline Symbol& operator-=(Symbol& a, const Symbol& b) { return a = a.sub(b); }
inline Symbol& operator*=(Symbol& a, const Symbol& b) { return a = a.mul(b); }
inline Symbol& operator/=(Symbol& a, const Symbol& b) { return a = a.div(b); }

template <class C, class A, class B>
requires Traced<C, A, B> Symbol where(const C& condition, const A& input, const B& other) {
  return Symbol(input).where(condition, other);
}
template <class A, class B, class W>
requires Traced<A, B, W> Symbol lerp(const A& input, const B& end, const W& weight) {
  return Symbol(input).lerp(end, weight);
}
template <Traced A>
Symbol clamp(const A& input, const std::optional<Symbol>& min = {}, const std::optional<Symbol>& max = {}) {
  return input.clamp(min, max);
}
template <Traced A>
Symbol logit(const A& input, std::optional<double> eps = {}) {
  return input.logit(eps);
}
template <class A, class B>
requires Traced<A, B> Symbol rsub(const A& input, const B& other, const AlphaOptions& options = {}) {
  return Symbol(other).sub(input, options);
}
template <class A, class B>
requires Traced<A, B> Symbol isclose(const A& input, const B& other, double rtol = 1e-5, double atol = 1e-8,
                                     bool equal_nan = false) {
  return Symbol::apply("isclose", {input, other, rtol, atol, equal_nan});
}
template <Traced A>
Symbol sum(const A& input, const Dims& dim = {}, bool keepdim = false) {
  return input.sum(dim, keepdim);
}
template <Traced A>
Symbol mean(const A& input, const Dims& dim = {}, bool keepdim = false) {
  return input.mean(dim, keepdim);
}
template <Traced A>
Symbol amax(const A& input, const Dims& dim = {}, bool keepdim = false) {
  return input.amax(dim, keepdim);
}
template <Traced A>
Symbol amin(const A& input, const Dims& dim = {}, bool keepdim = false) {
  return input.amin(dim, keepdim);
}

namespace nn::functional {

using kiln::relu;
using kiln::silu;

template <Traced A>
Symbol leaky_relu(const A& input, double negative_slope = 0.01) {
  return Symbol::apply("leaky_relu", {input, negative_slope});
}
template <Traced A>
Symbol gelu(const A& input, const GeluOptions& options = {}) {
  return input.gelu(options);
}
template <Traced A>
Symbol elu(const A& input, double alpha = 1) {
  return Symbol::apply("elu", {input, alpha, 1, 1});
}
template <Traced A>
Symbol celu(const A& input, double alpha = 1) {
  return Symbol::apply("celu", {input, alpha});
}
template <Traced A>
Symbol softplus(const A& input, double beta = 1, double threshold = 20) {
  return Symbol::apply("softplus", {input, beta, threshold});
}
template <Traced A>
Symbol hardtanh(const A& input, Scalar min_val = -1, Scalar max_val = 1) {
  return Symbol::apply("hardtanh", {input, min_val, max_val});
}
template <Traced A>
Symbol threshold(const A& input, Scalar threshold, Scalar value) {
  return Symbol::apply("threshold", {input, threshold, value});
}
template <Traced A>
Symbol hardshrink(const A& input, double lambd = 0.5) {
  return Symbol::apply("hardshrink", {input, lambd});
}
template <Traced A>
Symbol softshrink(const A& input, double lambd = 0.5) {
  return Symbol::apply("softshrink", {input, lambd});
}

#define KILN_EACH(name)                   \
  template <Traced A>                     \
  Symbol name(const A& input) {           \
    return Symbol::apply(#name, {input}); \
  }
KILN_EACH(relu6)
KILN_EACH(hardsigmoid)
KILN_EACH(hardswish)
KILN_EACH(mish)
KILN_EACH(selu)
KILN_EACH(logsigmoid)
KILN_EACH(softsign)
KILN_EACH(tanhshrink)
#undef KILN_EACH

}  // namespace nn::functional

using nn::functional::celu;
using nn::functional::elu;
using nn::functional::gelu;
using nn::functional::hardshrink;
using nn::functional::hardsigmoid;
using nn::functional::hardswish;
using nn::functional::hardtanh;
using nn::functional::leaky_relu;
using nn::functional::logsigmoid;
using nn::functional::mish;
using nn::functional::relu6;
using nn::functional::selu;
using nn::functional::softplus;
using nn::functional::softshrink;
using nn::functional::softsign;
using nn::functional::tanhshrink;
using nn::functional::threshold;

}  // namespace kiln
