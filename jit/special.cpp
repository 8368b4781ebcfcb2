#include "jit/special.h"

#include <fmt/core.h>

#include <iterator>
#include <limits>
#include <numbers>

namespace kiln::jit {
namespace {

Expr library_call(std::string_view name, const Exprs& arguments) {
  Node node = call(name, arguments.front().type(), arguments).node();
  node.libm = name;
  return Expr(std::move(node));
}

Expr shift_node(std::string text, const Expr& x, const Expr& count) {
  return Expr(Node{
      .kind = Node::Kind::operation, .type = x.type(), .text = std::move(text), .arguments = {x, count}});
}

Expr is_within_width(const Expr& count) { return (count >= 0) & (count < 8 * size_of(count.type())); }

}  // namespace

Expr is_inf(const Expr& x) {
  return is_float(x.type()) ? abs(x) == highest(x.type()) : constant(0, Type::b8);
}
Expr is_finite(const Expr& x) {
  return is_float(x.type()) ? abs(x) < highest(x.type()) : constant(1, Type::b8);
}

Expr shift_left(const Expr& x, const Expr& count) {
  // Unsigned, because shifting a negative number is undefined.
  const std::string text = fmt::format("{}({{}}) << {{}}", x.type() == Type::i64 ? "u64" : "u32");
  return where(is_within_width(count), shift_node(text, x, where(is_within_width(count), count, 0)), 0);
}

Expr shift_right(const Expr& x, const Expr& count) {
  const int all_bits = x.type() == Type::u8 ? 8 : 8 * size_of(x.type()) - 1;
  return shift_node("{} >> {}", x, where(is_within_width(count), count, all_bits));
}

Expr acosh(const Expr& x) { return library_call("acosh", {x}); }
Expr asinh(const Expr& x) { return library_call("asinh", {x}); }
Expr atanh(const Expr& x) { return library_call("atanh", {x}); }
Expr erfc(const Expr& x) { return library_call("erfc", {x}); }
Expr hypot(const Expr& a, const Expr& b) { return library_call("hypot", {a, b}); }
Expr lgamma(const Expr& x) { return library_call("lgamma", {x}); }

// Both ways start from w = -log(1 - y^2). For float32, erfinv(y) / y is a minimax fit in w, or far out in its
// root. For float64, Winitzki's estimate has two or three digits, and each step of Halley's method triples
// them.
Expr erfinv(const Expr& y) {
  constexpr double shape = 0.147;
  const Expr size = abs(y);
  const Expr w = abs(log((1 - size) * (1 + size)));
  if (y.type() == Type::f32) {
    const Expr near = polynomial(
        w - 2.5, {1.50140941, 0.24664028, -0.00417738687, -0.0012527419, 0.000218344445, -4.96333951e-06,
                  -3.46270508e-06, 4.66168615e-07, 2.32326709e-08, -8.79089246e-09});
    const Expr far = polynomial(
        sqrt(w) - 3, {2.83297682, 1.00167513, 0.00944565516, -0.00763917435, 0.00568347797, -0.00358818169,
                      0.00149493455, -7.43242126e-05, -0.000317902508, 0.000127444713});
    return y * where(size == 1, highest(y.type()), where(w < 5, near, far));
  }
  const Expr t = 2 / (std::numbers::pi * shape) - w / 2;
  Expr x = sqrt(abs(sqrt(t * t + w / shape) - t));
  for (int step = 3; step > 0; --step) {
    // Near 1, erf has no digits left to compare.
    const Expr miss = where(size > 0.5, (1 - size) - erfc(x), erf(x) - size);
    const Expr slide = miss * exp(x * x) * (0.5 / std::numbers::inv_sqrtpi);
    x = x - slide / (1 + x * slide);
  }
  return copysign(where(size == 1, highest(y.type()), x), y);
}

// A negative argument is reflected, and any is raised by 10, from where Stirling's series has 16 digits.
Expr digamma(const Expr& x) {
  constexpr int raise = 10;
  const Expr positive = where(x < 0, 1 - x, x);
  const Expr z = positive + raise;
  const Expr series = polynomial(
      1 / (z * z), {0, 1.0 / 12, -1.0 / 120, 1.0 / 252, -1.0 / 240, 1.0 / 132, -691.0 / 32760, 1.0 / 12});
  Expr value = log(z) - 0.5 / z - series;
  for (int k = raise - 1; k > 0; --k) value = value - 1 / (positive + k);
  value = value - 1 / positive;
  const Expr fraction = x - rint(x);
  const Expr reflected = value - std::numbers::pi / tan(std::numbers::pi * fraction);
  return where(x < 0, where(fraction == 0, std::numeric_limits<double>::quiet_NaN(), reflected), value);
}

Expr one_plus_exp(const Expr& x) {
  return x.type() == Type::f32 ? library_call("one_plus_exp", {x}) : 1 + exp(x);
}

Expr logistic(const Expr& x) { return 1 / one_plus_exp(-x); }

Expr normal_distribution(const Expr& x) {
  if (x.type() == Type::f32) return library_call("normal_distribution", {x});
  return 0.5 * (1 + erf(x * (1 / std::numbers::sqrt2)));
}

Expr log1p_exp(const Expr& x) { return where(x > 0, x, 0) + log1p(exp(-abs(x))); }

Expr polynomial(const Expr& x, std::initializer_list<double> coefficients) {
  auto next = std::rbegin(coefficients);
  Expr sum = constant(*next, x.type());
  while (++next != std::rend(coefficients)) sum = sum * x + *next;
  return sum;
}

}  // namespace kiln::jit
