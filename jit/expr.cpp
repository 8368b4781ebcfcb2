#include "jit/expr.h"

#include <fmt/core.h>

#include <cmath>
#include <limits>
#include <stdexcept>
#include <unordered_set>
#include <utility>

namespace kiln::jit {
namespace {

using Kind = Node::Kind;

void expect(bool condition, std::string_view what) {
  if (!condition) throw std::runtime_error(fmt::format("ill-typed expression: {}", what));
}

bool is_literal(const Expr& x) { return x.node().kind == Kind::literal; }

Expr operation(Type type, std::string text, Exprs arguments, std::string_view libm = {}) {
  return Expr(Node{.kind = Kind::operation,
                   .type = type,
                   .text = std::move(text),
                   .arguments = std::move(arguments),
                   .libm = libm});
}

Expr statement(std::string text, Exprs arguments) {
  const Type type = arguments.front().type();
  return Expr(Node{
      .kind = Kind::statement, .type = type, .text = std::move(text), .arguments = std::move(arguments)});
}

/// `x`, which must be a literal or have the type already.
Expr typed(const Expr& x, Type type) {
  if (is_literal(x)) return constant(x.node().literal, type);
  if (x.type() != type) {
    expect(false, fmt::format("{} where {} is needed", value_name(x.type()), value_name(type)));
  }
  return x;
}

Type shared_type(const Expr& a, const Expr& b) { return is_literal(a) ? b.type() : a.type(); }

Expr binary(std::string text, const Expr& a, const Expr& b, std::string_view libm = {}) {
  const Type type = shared_type(a, b);
  return operation(type, std::move(text), {typed(a, type), typed(b, type)}, libm);
}

Expr compare(std::string text, const Expr& a, const Expr& b) {
  const Type type = shared_type(a, b);
  return operation(Type::b8, std::move(text), {typed(a, type), typed(b, type)});
}

/// Narrower integers compute in `int`, where they cannot overflow.
bool can_overflow(Type type) { return type == Type::i32 || type == Type::i64; }

Expr bitwise(std::string text, const Expr& a, const Expr& b) {
  expect(!is_float(shared_type(a, b)), "a bitwise operation on floats");
  return binary(std::move(text), a, b);
}

Expr nonzero_divisor(const Expr& b) { return where(require(b != 0, Fault::division_by_zero), b, 1); }

Expr float_function(std::string_view name, const Expr& x, std::string_view libm = {}) {
  expect(is_float(x.type()), name);
  return operation(x.type(), fmt::format("{}({{}})", name), {x}, libm);
}

Expr libm_function(std::string_view name, const Expr& x) { return float_function(name, x, name); }

Expr write(std::string_view function, const Table& table, const Expr& offset, const Expr& value,
           const Expr& valid) {
  return statement(
      fmt::format("if ({{}}) {}({}, {{}}, {{}});", function, table.name),
      {typed(valid, Type::b8), typed(offset, Type::i64), typed(value, compute_type(table.type))});
}

}  // namespace

Expr::Expr(Node node) : node_(std::make_shared<const Node>(std::move(node))) {}

Expr::Expr(const Expr& other) = default;
Expr& Expr::operator=(const Expr& other) = default;
Expr& Expr::operator=(Expr&& other) noexcept = default;
Expr::~Expr() = default;

Expr Expr::make_literal(double value) { return Expr(Node{.kind = Kind::literal, .literal = value}); }

const Node& Expr::node() const {
  expect(defined(), "an operand is missing");
  return *node_;
}

Type Expr::type() const {
  expect(!is_literal(*this), "a literal has no operand to take its type from");
  return node_->type;
}

Expr variable(std::string name, Type type) {
  return Expr(Node{.type = compute_type(type), .text = std::move(name)});
}

Expr integer_constant(std::int64_t value, Type type) {
  if (is_float(type)) return constant(static_cast<double>(value), type);
  if (type == Type::b8) return variable(value != 0 ? "true" : "false", type);
  // The most negative number has no literal of its own.
  if (value == std::numeric_limits<std::int64_t>::min()) return variable("i64(1ULL << 63)", type);
  return variable(fmt::format("{}({})", value_name(type), value), type);
}

Expr constant(double value, Type type) {
  if (!is_float(type)) return integer_constant(static_cast<std::int64_t>(value), type);
  const bool single = compute_type(type) == Type::f32;
  if (single) value = static_cast<float>(value);
  if (std::isnan(value)) return variable(fmt::format("{}(not_a_number())", value_name(type)), type);
  if (std::isinf(value)) {
    return variable(fmt::format("{}({}infinity())", value_name(type), value < 0 ? "-" : ""), type);
  }
  std::string text = single ? fmt::format("{}", static_cast<float>(value)) : fmt::format("{}", value);
  if (text.find_first_of(".e") == std::string::npos) text += ".0";
  if (single) text += 'f';
  return variable(std::signbit(value) ? "(" + text + ")" : text, type);
}

Expr highest(Type type) {
  if (is_float(type)) return constant(std::numeric_limits<double>::infinity(), type);
  if (type == Type::u8) return integer_constant(255, type);
  return integer_constant(std::numeric_limits<std::int64_t>::max() >> (64 - 8 * size_of(type)), type);
}

Expr lowest(Type type) {
  if (is_float(type)) return constant(-std::numeric_limits<double>::infinity(), type);
  if (type == Type::u8 || type == Type::b8) return integer_constant(0, type);
  return integer_constant(std::numeric_limits<std::int64_t>::min() >> (64 - 8 * size_of(type)), type);
}

Expr cast(const Expr& x, Type type) {
  if (type != compute_type(type)) {
    return operation(Type::f32, fmt::format("widen(narrow<{}>({{}}))", storage_name(type)),
                     {cast(x, Type::f32)});
  }
  if (is_literal(x) || x.type() == type) return typed(x, type);
  if (type == Type::b8) return x != 0;
  // A GPU saturates on the way to a narrow integer, where the CPU and PyTorch wrap.
  if (is_float(x.type()) && size_of(type) < 4) return cast(cast(x, Type::i32), type);
  // As a select, because compilers do not vectorise a conversion from bool.
  if (x.type() == Type::b8) return where(x, constant(1, type), 0);
  return operation(type, fmt::format("{}({{}})", value_name(type)), {x});
}

Expr call(std::string_view function, Type result, Exprs arguments) {
  std::string text = fmt::format("{}(", function);
  for (std::size_t i = 0; i < arguments.size(); ++i) text += i == 0 ? "{}" : ", {}";
  return operation(compute_type(result), text + ")", std::move(arguments));
}

bool depends_on(const Expr& whole, const Expr& part) {
  std::unordered_set<const Node*> seen;
  std::vector<const Node*> pending{&whole.node()};
  while (!pending.empty()) {
    const Node* node = pending.back();
    pending.pop_back();
    if (node == &part.node()) return true;
    if (!seen.insert(node).second) continue;
    for (const Expr& argument : node->arguments) pending.push_back(&argument.node());
  }
  return false;
}

Expr operator+(const Expr& a, const Expr& b) {
  if (shared_type(a, b) == Type::b8) return a | b;
  return binary(can_overflow(shared_type(a, b)) ? "wrapping_add({}, {})" : "{} + {}", a, b);
}

Expr operator-(const Expr& a, const Expr& b) {
  return binary(can_overflow(shared_type(a, b)) ? "wrapping_sub({}, {})" : "{} - {}", a, b);
}

Expr operator*(const Expr& a, const Expr& b) {
  if (shared_type(a, b) == Type::b8) return a & b;
  return binary(can_overflow(shared_type(a, b)) ? "wrapping_mul({}, {})" : "{} * {}", a, b);
}

Expr operator/(const Expr& a, const Expr& b) {
  const Type type = shared_type(a, b);
  if (is_float(type)) return binary("{} / {}", a, b);
  return binary("quotient({}, {})", a, nonzero_divisor(typed(b, type)));
}

Expr operator%(const Expr& a, const Expr& b) {
  const Type type = shared_type(a, b);
  if (is_float(type)) return binary("fmod({}, {})", a, b, "fmod");
  return binary("leftover({}, {})", a, nonzero_divisor(typed(b, type)));
}

Expr operator-(const Expr& x) { return is_float(x.type()) ? operation(x.type(), "-{}", {x}) : 0 - x; }
Expr operator&(const Expr& a, const Expr& b) { return bitwise("{} & {}", a, b); }
Expr operator|(const Expr& a, const Expr& b) { return bitwise("{} | {}", a, b); }
Expr operator^(const Expr& a, const Expr& b) { return bitwise("{} ^ {}", a, b); }
Expr operator>>(const Expr& x, int bits) { return bitwise("{} >> {}", x, bits); }

Expr operator~(const Expr& x) {
  expect(!is_float(x.type()), "~ on a float");
  return operation(x.type(), x.type() == Type::b8 ? "!{}" : "~{}", {x});
}

Expr operator==(const Expr& a, const Expr& b) { return compare("{} == {}", a, b); }
Expr operator!=(const Expr& a, const Expr& b) { return compare("{} != {}", a, b); }
Expr operator<(const Expr& a, const Expr& b) { return compare("{} < {}", a, b); }
Expr operator<=(const Expr& a, const Expr& b) { return compare("{} <= {}", a, b); }
Expr operator>(const Expr& a, const Expr& b) { return compare("{} > {}", a, b); }
Expr operator>=(const Expr& a, const Expr& b) { return compare("{} >= {}", a, b); }

Expr where(const Expr& condition, const Expr& a, const Expr& b) {
  const Type type = shared_type(a, b);
  return operation(type, "{} ? {} : {}", {typed(condition, Type::b8), typed(a, type), typed(b, type)});
}

Expr is_nan(const Expr& x) { return is_float(x.type()) ? compare("{} != {}", x, x) : constant(0, Type::b8); }
Expr abs(const Expr& x) { return is_float(x.type()) ? float_function("fabs", x) : where(x < 0, -x, x); }

Expr sign(const Expr& x) {
  if (x.type() == Type::b8) return x;
  return cast(x > 0, x.type()) - cast(x < 0, x.type());
}

Expr maximum(const Expr& a, const Expr& b) {
  const Type type = shared_type(a, b);
  if (type == Type::b8) return a | b;
  return is_float(type) ? where((a < b) | is_nan(typed(b, type)), b, a) : where(a < b, b, a);
}

Expr minimum(const Expr& a, const Expr& b) {
  const Type type = shared_type(a, b);
  if (type == Type::b8) return a & b;
  return is_float(type) ? where((b < a) | is_nan(typed(b, type)), b, a) : where(b < a, b, a);
}

Expr pow(const Expr& base, const Expr& exponent) {
  if (is_float(shared_type(base, exponent))) return binary("pow({}, {})", base, exponent, "pow");
  return binary("integer_pow({}, {})", base, exponent);
}

Expr floor(const Expr& x) { return float_function("floor", x); }
Expr ceil(const Expr& x) { return float_function("ceil", x); }
Expr trunc(const Expr& x) { return float_function("trunc", x); }
Expr rint(const Expr& x) { return float_function("rint", x); }
Expr sqrt(const Expr& x) { return float_function("sqrt", x); }
Expr rsqrt(const Expr& x) { return float_function("rsqrt", x); }
Expr exp(const Expr& x) { return libm_function("exp", x); }
Expr exp2(const Expr& x) { return libm_function("exp2", x); }
Expr expm1(const Expr& x) { return libm_function("expm1", x); }
Expr log(const Expr& x) { return libm_function("log", x); }
Expr log2(const Expr& x) { return libm_function("log2", x); }
Expr log10(const Expr& x) { return libm_function("log10", x); }
Expr log1p(const Expr& x) { return libm_function("log1p", x); }
Expr sin(const Expr& x) { return libm_function("sin", x); }
Expr cos(const Expr& x) { return libm_function("cos", x); }
Expr tan(const Expr& x) { return libm_function("tan", x); }
Expr asin(const Expr& x) { return libm_function("asin", x); }
Expr acos(const Expr& x) { return libm_function("acos", x); }
Expr atan(const Expr& x) { return libm_function("atan", x); }
Expr sinh(const Expr& x) { return libm_function("sinh", x); }
Expr cosh(const Expr& x) { return libm_function("cosh", x); }
Expr tanh(const Expr& x) { return libm_function("tanh", x); }
Expr erf(const Expr& x) { return libm_function("erf", x); }
Expr atan2(const Expr& y, const Expr& x) { return binary("atan2({}, {})", y, x, "atan2"); }
Expr copysign(const Expr& magnitude, const Expr& sign) { return binary("copysign({}, {})", magnitude, sign); }

Expr require(const Expr& ok, Fault fault) {
  return statement(
      fmt::format("note_fault({{}}, {}, fault);  // {}", static_cast<int>(fault), describe(fault)),
      {typed(ok, Type::b8)});
}

Expr load(const Table& table, const Expr& offset, const Expr& valid) {
  return operation(compute_type(table.type),
                   fmt::format("{{}} ? load({}, {{}}) : {}(0)", table.name, value_name(table.type)),
                   {typed(valid, Type::b8), typed(offset, Type::i64)});
}

Expr load(const Table& table, const Expr& offset) {
  return operation(compute_type(table.type), fmt::format("load({}, {{}})", table.name),
                   {typed(offset, Type::i64)});
}

Expr store(const Table& table, const Expr& offset, const Expr& value, const Expr& valid) {
  return write("store", table, offset, value, valid);
}

Expr accumulate(const Table& table, const Expr& offset, const Expr& value, const Expr& valid) {
  return write("accumulate", table, offset, value, valid);
}

}  // namespace kiln::jit
