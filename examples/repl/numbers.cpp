// Python's arithmetic on bools, ints and floats.

#include <fmt/core.h>

#include <cmath>

#include "errors.h"
#include "operators.h"

namespace kiln::repl {
namespace {

constexpr int int_bits = 127;

[[noreturn]] void throw_integer_overflow() {
  throw ValueError("the integer does not fit in 128 bits; write a float, such as 1e40");
}

Int checked_product(Int a, Int b) {
  Int result = 0;
  if (__builtin_mul_overflow(a, b, &result)) throw_integer_overflow();
  return result;
}

Int integer_power(Int base, Int exponent) {
  Int result = 1;
  for (; exponent > 0; exponent >>= 1) {
    if ((exponent & 1) != 0) result = checked_product(result, base);
    if (exponent > 1) base = checked_product(base, base);
  }
  return result;
}

Int integer_shift(std::string_view symbol, Int a, Int count) {
  if (count < 0) throw ValueError("a shift count cannot be negative");
  if (symbol == ">>") return a >> (count < int_bits ? count : int_bits);
  return a == 0 ? 0 : checked_product(a, integer_power(2, count));
}

Int integer_operation(std::string_view symbol, Int a, Int b) {
  if (symbol == "*") return checked_product(a, b);
  if (symbol == "**") return integer_power(a, b);
  if (symbol == "&") return a & b;
  if (symbol == "|") return a | b;
  if (symbol == "^") return a ^ b;
  if (symbol == "<<" || symbol == ">>") return integer_shift(symbol, a, b);
  if (symbol == "+" || symbol == "-") {
    Int result = 0;
    const bool overflows =
        symbol == "+" ? __builtin_add_overflow(a, b, &result) : __builtin_sub_overflow(a, b, &result);
    if (overflows) throw_integer_overflow();
    return result;
  }
  // Dividing the lowest integer by -1 is undefined in C++.
  if (b == -1) return symbol == "%" ? 0 : checked_product(a, b);
  const bool rounded_up = a % b != 0 && (a < 0) != (b < 0);
  if (symbol == "%") return a % b + (rounded_up ? b : 0);
  return a / b - (rounded_up ? 1 : 0);
}

double float_power(double base, double exponent) {
  const double result = std::pow(base, exponent);
  if (std::isfinite(result) || !std::isfinite(base) || !std::isfinite(exponent)) return result;
  if (base == 0) throw ValueError("zero cannot be raised to a negative power");
  throw ValueError(std::isnan(result) ? "the power is a complex number"
                                      : "the power is too large for a float");
}

double float_operation(std::string_view symbol, double a, double b) {
  if (symbol == "+") return a + b;
  if (symbol == "-") return a - b;
  if (symbol == "*") return a * b;
  if (symbol == "/") return a / b;
  if (symbol == "**") return float_power(a, b);
  // The quotient comes from the exact remainder, so that `1 // 0.1` is 9.
  const double remainder = std::fmod(a, b);
  const bool rounded_up = remainder != 0 && (remainder < 0) != (b < 0);
  if (symbol == "%") return remainder == 0 ? std::copysign(0.0, b) : remainder + (rounded_up ? b : 0);
  const double quotient = (a - remainder) / b - (rounded_up ? 1 : 0);
  if (quotient == 0) return std::copysign(0.0, a / b);
  return quotient - std::floor(quotient) > 0.5 ? std::ceil(quotient) : std::floor(quotient);
}

}  // namespace

Value number_operation(std::string_view symbol, const Value& left, const Value& right) {
  const bool both_integers = left.is_integer() && right.is_integer();
  const bool is_logical = symbol == "&" || symbol == "|" || symbol == "^";
  if (symbol == "@" || (!both_integers && (is_logical || symbol == "<<" || symbol == ">>"))) {
    throw ValueError(
        fmt::format("'{}' does not apply to {} and {}", symbol, type_name(left), type_name(right)));
  }
  if ((symbol == "/" || symbol == "//" || symbol == "%") && right.real() == 0)
    throw ValueError("division by zero");
  if (!both_integers || symbol == "/" || (symbol == "**" && right.integer() < 0)) {
    return float_operation(symbol, left.real(), right.real());
  }
  const Int result = integer_operation(symbol, left.integer(), right.integer());
  if (is_logical && left.is(Type::boolean) && right.is(Type::boolean)) return result != 0;
  return Value::from_int(result);
}

double compare_numbers(const Value& left, const Value& right) {
  const double a = left.real();
  const double b = right.real();
  if (std::isnan(a) || std::isnan(b)) return std::nan("");
  if (a != b) return a < b ? -1 : 1;
  if (!left.is_integer() && !right.is_integer()) return 0;
  // Equal as floats, but an integer may have been rounded on the way.
  const auto above_every_int = [](const Value& v) { return !v.is_integer() && v.real() >= 0x1p127; };
  if (above_every_int(left) || above_every_int(right)) return above_every_int(left) ? 1 : -1;
  const Int x = left.is_integer() ? left.integer() : static_cast<Int>(a);
  const Int y = right.is_integer() ? right.integer() : static_cast<Int>(b);
  return (x > y) - (x < y);
}

}  // namespace kiln::repl
