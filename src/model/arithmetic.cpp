#include "model/arithmetic.h"

#include <cmath>
#include <functional>
#include <string>

#include "core/layout.h"

namespace kiln::model {
namespace {

constexpr OpName arithmetic_op = "size arithmetic";

using Numbers = const Value*;

bool both_whole(Numbers x) { return x[0].is_integer() && x[1].is_integer(); }

std::int64_t whole(const Value& x) {
  if (!x.is_integer()) fail(arithmetic_op, "expected an integer, got {}", to_string(x));
  return x.integer();
}

std::int64_t whole_from(double x) {
  if (!(std::abs(x) < 0x1p63)) fail(arithmetic_op, "{} does not fit in int64", x);
  return static_cast<std::int64_t>(x);
}

template <double (*Round)(double)>
Value rounded(Numbers x) {
  return x->is_integer() ? x->integer() : whole_from(Round(x->real()));
}

Value negated(const Value& x) {
  return x.is_integer() ? Value(checked_multiply(arithmetic_op, x.integer(), -1)) : Value(-x.real());
}

Value added(const Value& a, const Value& b) {
  if (a.is_integer() && b.is_integer()) return checked_add(arithmetic_op, a.integer(), b.integer());
  return a.real() + b.real();
}

Value multiplied(Numbers x) {
  if (both_whole(x)) return checked_multiply(arithmetic_op, x[0].integer(), x[1].integer());
  return x[0].real() * x[1].real();
}

double divisor(Numbers x) {
  if (x[1].real() == 0) fail(arithmetic_op, "{} is divided by zero", to_string(x[0]));
  return x[1].real();
}

Value floor_quotient(Numbers x) {
  const double quotient = x[0].real() / divisor(x);
  if (!both_whole(x)) return std::floor(quotient);
  const std::int64_t a = x[0].integer();
  const std::int64_t b = x[1].integer();
  if (b == -1) return negated(x[0]);
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

Value floor_remainder(Numbers x) {
  const Value factors[] = {floor_quotient(x), x[1]};
  return added(x[0], negated(multiplied(factors)));
}

Value whole_power(std::int64_t base, std::int64_t exponent) {
  std::int64_t result = 1;
  for (; exponent > 0; exponent /= 2) {
    if (exponent % 2 == 1) result = checked_multiply(arithmetic_op, result, base);
    if (exponent > 1) base = checked_multiply(arithmetic_op, base, base);
  }
  return result;
}

Value raised(Numbers x) {
  if (both_whole(x) && x[1].integer() >= 0) return whole_power(x[0].integer(), x[1].integer());
  return std::pow(x[0].real(), x[1].real());
}

template <Value (*Apply)(Numbers)>
Value shifted(Numbers x) {
  if (whole(x[1]) < 0) fail(arithmetic_op, "a shift must not be negative, got {}", x[1].integer());
  const Value operands[] = {whole(x[0]), whole_power(2, x[1].integer())};
  return Apply(operands);
}

template <class Compare>
Value compared(Numbers x) {
  return both_whole(x) ? Compare{}(x[0].integer(), x[1].integer()) : Compare{}(x[0].real(), x[1].real());
}

template <class Compare>
Value extreme(Numbers x) {
  const Value& chosen = compared<Compare>(x).integer() != 0 ? x[0] : x[1];
  return both_whole(x) ? chosen : Value(chosen.real());
}

template <class Combine>
Value combined_bits(Numbers x) {
  const std::int64_t bits = Combine{}(whole(x[0]), whole(x[1]));
  return x[0].is(table::Kind::boolean) && x[1].is(table::Kind::boolean) ? Value(bits != 0) : Value(bits);
}

template <double (*Function)(double)>
Value real_function(Numbers x) {
  return Function(x->real());
}

constexpr Arithmetic all_arithmetic[] = {
    {" + _operator.add Add ", 2, [](Numbers x) { return added(x[0], x[1]); }},
    {" - _operator.sub ", 2, [](Numbers x) { return added(x[0], negated(x[1])); }},
    {" * _operator.mul Mul ", 2, multiplied},
    {" / _operator.truediv Rational IntTrueDiv FloatTrueDiv ", 2,
     [](Numbers x) -> Value { return x[0].real() / divisor(x); }},
    {" // _operator.floordiv FloorDiv CleanDiv ", 2, floor_quotient},
    {" % _operator.mod Mod PythonMod ", 2, floor_remainder},
    {" ** _operator.pow pow math.pow Pow PowByNatural FloatPow ", 2, raised},
    {" << _operator.lshift ", 2, shifted<multiplied>},
    {" >> _operator.rshift ", 2, shifted<floor_quotient>},
    {" & _operator.and_ And ", 2, combined_bits<std::bit_and<>>},
    {" | _operator.or_ Or ", 2, combined_bits<std::bit_or<>>},
    {" ^ _operator.xor ", 2, combined_bits<std::bit_xor<>>},
    {" == _operator.eq Equality ", 2, compared<std::equal_to<>>},
    {" != _operator.ne Unequality ", 2, compared<std::not_equal_to<>>},
    {" < _operator.lt StrictLessThan ", 2, compared<std::less<>>},
    {" <= _operator.le LessThan ", 2, compared<std::less_equal<>>},
    {" > _operator.gt StrictGreaterThan ", 2, compared<std::greater<>>},
    {" >= _operator.ge GreaterThan ", 2, compared<std::greater_equal<>>},
    {" max torch.sym_max Max ", 2, extreme<std::greater<>>},
    {" min torch.sym_min Min ", 2, extreme<std::less<>>},
    {" neg _operator.neg ", 1, [](Numbers x) { return negated(*x); }},
    {" pos _operator.pos Integer Identity ", 1, [](Numbers x) { return *x; }},
    {" abs _operator.abs Abs ", 1, [](Numbers x) { return x->real() < 0 ? negated(*x) : *x; }},
    {" not torch.sym_not _operator.not_ Not ", 1, [](Numbers x) -> Value { return x->real() == 0; }},
    {" float torch.sym_float ToFloat ", 1, [](Numbers x) -> Value { return x->real(); }},
    {" int torch.sym_int math.trunc TruncToInt ", 1, rounded<std::trunc>},
    {" math.floor floor FloorToInt ", 1, rounded<std::floor>},
    {" math.ceil ceiling CeilToInt ", 1, rounded<std::ceil>},
    {" round builtins.round RoundToInt ", 1, rounded<std::nearbyint>},
    {" math.sqrt torch.sym_sqrt torch._sym_sqrt OpaqueUnaryFn_sqrt ", 1, real_function<std::sqrt>},
    {" math.log2 torch._sym_log2 OpaqueUnaryFn_log2 ", 1, real_function<std::log2>},
    {" torch.sym_ite ", 3, [](Numbers x) { return x[0].real() != 0 ? x[1] : x[2]; }},
};

}  // namespace

const Arithmetic* find_arithmetic(std::string_view name) {
  if (name.empty() || name.find(' ') != std::string_view::npos) return nullptr;
  const std::string word = " " + std::string(name) + " ";
  for (const Arithmetic& arithmetic : all_arithmetic) {
    if (arithmetic.names.find(word) != std::string_view::npos) return &arithmetic;
  }
  return nullptr;
}

Value calculate(const Arithmetic& arithmetic, std::span<const Value> operands) {
  if (arithmetic.arity == 2 ? operands.size() < 2 : operands.size() != arithmetic.arity)
    fail(arithmetic_op, "expected {} operands, got {}", arithmetic.arity, operands.size());
  for (const Value& operand : operands) {
    if (!operand.is_number()) fail(arithmetic_op, "expected a number, got {}", to_string(operand));
  }
  Value result = arithmetic.compute(operands.data());
  for (const Value& next : operands.subspan(arithmetic.arity)) {
    const Value pair[] = {result, next};
    result = arithmetic.compute(pair);
  }
  return result;
}

}  // namespace kiln::model
