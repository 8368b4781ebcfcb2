#pragma once

// Typed scalar expressions: what a kernel computes for one element. Operands must have one type, so every
// conversion is an explicit `cast`. A plain C++ number is a literal that takes the type of the other operand.

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "jit/fault.h"
#include "jit/type.h"

namespace kiln::jit {

struct Node;

class Expr {
 public:
  /// No expression: a derivative that does not exist.
  Expr() = default;
  template <class T>
  requires std::is_arithmetic_v<T> Expr(T literal) : Expr(make_literal(static_cast<double>(literal))) {}
  explicit Expr(Node node);
  // Inline, the counting of references would be a tenth of the library's code.
  Expr(const Expr& other);
  Expr(Expr&& other) noexcept = default;
  Expr& operator=(const Expr& other);
  Expr& operator=(Expr&& other) noexcept;
  ~Expr();

  bool defined() const { return node_ != nullptr; }
  const Node& node() const;
  Type type() const;

 private:
  static Expr make_literal(double value);

  std::shared_ptr<const Node> node_;
};

using Exprs = std::vector<Expr>;

struct Node {
  enum class Kind : std::uint8_t {
    literal,    // `literal`, not yet typed
    atom,       // `text` is a name or a constant
    operation,  // `text` has a {} for each argument
    statement,  // the same, run for its effect; its value is its first argument
  };

  Kind kind = Kind::atom;
  Type type = Type::f64;
  std::string text{};
  Exprs arguments{};
  double literal = 0;
  /// The function of the C maths library that this calls, if any.
  std::string_view libm{};
};

/// A value that the kernel's template provides, such as "in.x0".
Expr variable(std::string name, Type type);
Expr constant(double value, Type type);
Expr integer_constant(std::int64_t value, Type type = Type::i64);
/// The ends of a type's range; for floats, the infinities.
Expr lowest(Type type);
Expr highest(Type type);

/// To `f16` or `bf16`, this rounds to that precision and gives an `f32`.
Expr cast(const Expr& x, Type type);
/// A function of templates/scalar.h or of the recipe's snippet.
Expr call(std::string_view function, Type result, Exprs arguments);

/// Whether `part` occurs in `whole`.
bool depends_on(const Expr& whole, const Expr& part);

// Integers wrap. On bools, + is "or" and * is "and". Integer / and % truncate, and report a zero divisor.
Expr operator+(const Expr& a, const Expr& b);
Expr operator-(const Expr& a, const Expr& b);
Expr operator*(const Expr& a, const Expr& b);
Expr operator/(const Expr& a, const Expr& b);
Expr operator%(const Expr& a, const Expr& b);
Expr operator-(const Expr& x);
Expr operator&(const Expr& a, const Expr& b);
Expr operator|(const Expr& a, const Expr& b);
Expr operator^(const Expr& a, const Expr& b);
/// "Not" on a bool.
Expr operator~(const Expr& x);
Expr operator>>(const Expr& x, int bits);
Expr operator==(const Expr& a, const Expr& b);
Expr operator!=(const Expr& a, const Expr& b);
Expr operator<(const Expr& a, const Expr& b);
Expr operator<=(const Expr& a, const Expr& b);
Expr operator>(const Expr& a, const Expr& b);
Expr operator>=(const Expr& a, const Expr& b);

/// Both sides are evaluated.
Expr where(const Expr& condition, const Expr& a, const Expr& b);
Expr is_nan(const Expr& x);
Expr abs(const Expr& x);
/// 0 for NaN.
Expr sign(const Expr& x);
/// NaN wins.
Expr maximum(const Expr& a, const Expr& b);
Expr minimum(const Expr& a, const Expr& b);
Expr pow(const Expr& base, const Expr& exponent);

// On floats only.
Expr floor(const Expr& x);
Expr ceil(const Expr& x);
Expr trunc(const Expr& x);
/// Halves go to the even neighbour.
Expr rint(const Expr& x);
Expr sqrt(const Expr& x);
Expr rsqrt(const Expr& x);
Expr exp(const Expr& x);
Expr exp2(const Expr& x);
Expr expm1(const Expr& x);
Expr log(const Expr& x);
Expr log2(const Expr& x);
Expr log10(const Expr& x);
Expr log1p(const Expr& x);
Expr sin(const Expr& x);
Expr cos(const Expr& x);
Expr tan(const Expr& x);
Expr asin(const Expr& x);
Expr acos(const Expr& x);
Expr atan(const Expr& x);
Expr sinh(const Expr& x);
Expr cosh(const Expr& x);
Expr tanh(const Expr& x);
Expr erf(const Expr& x);
Expr atan2(const Expr& y, const Expr& x);
Expr copysign(const Expr& magnitude, const Expr& sign);

/// `ok` itself; where it is false, the kernel also reports the fault.
Expr require(const Expr& ok, Fault fault);

/// A tensor that an expression addresses itself, by element offset from its first element.
struct Table {
  std::string name;
  Type type = Type::f32;
};

/// The element, or 0 where `valid` is false, and then no memory is touched.
Expr load(const Table& table, const Expr& offset, const Expr& valid);
/// For an offset that is valid by construction.
Expr load(const Table& table, const Expr& offset);
/// These are a recipe's effects. `accumulate` is atomic on a GPU; on the CPU, launch it on one thread.
Expr store(const Table& table, const Expr& offset, const Expr& value, const Expr& valid);
Expr accumulate(const Table& table, const Expr& offset, const Expr& value, const Expr& valid);

}  // namespace kiln::jit
