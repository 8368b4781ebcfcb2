// The built-in functions of numbers, and a little of `math`.

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <string>

#include "binding.h"
#include "format.h"
#include "lexer.h"
#include "operators.h"

namespace kiln::repl {
namespace {

std::string_view stripped(std::string_view text) {
  constexpr std::string_view blanks = " \t\n\r";
  text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
  return text.substr(0, text.find_last_not_of(blanks) + 1);
}

/// `x` as a number: itself, or a tensor's only element.
Value number_argument(const Invocation& a) {
  const Value& x = a.value("x");
  if (x.is_tensor() && x.tensor().numel() == 1) return x.tensor().item();
  if (!x.is_number()) a.refuse("x", "a number, or a tensor of one element");
  return x;
}

Value to_float(const Invocation& a) {
  if (!a.value("x").is(Type::string)) return number_argument(a).real();
  Value number = read_float(stripped(a.text("x")));
  if (number.is_none()) a.refuse("x", "the text of a float, such as '1.5', 'inf' or 'nan'");
  return number;
}

Value rounded_to_int(const Invocation& a, double (*round)(double)) {
  const Value number = number_argument(a);
  if (number.is_integer()) return Value::from_int(number.integer());
  if (!(std::abs(number.real()) < 0x1p127)) a.refuse("x", "finite and below 2**127");
  return Value::from_int(static_cast<Int>(round(number.real())));
}

Value to_int(const Invocation& a) {
  if (!a.value("x").is(Type::string)) return rounded_to_int(a, std::trunc);
  std::string_view digits = stripped(a.text("x"));
  const bool negative = digits.starts_with('-');
  if (negative || digits.starts_with('+')) digits.remove_prefix(1);
  const Value magnitude = read_integer(digits, 10);
  if (magnitude.is_none()) a.refuse("x", "the text of an integer");
  return number_operation(negative ? "-" : "+", 0, magnitude);
}

Value absolute(const Invocation& a) {
  const Value& x = a.value("x");
  if (x.is_tensor()) return x.tensor().abs();
  if (x.is(Type::real)) return std::abs(x.real());
  return number_operation(number_argument(a).integer() < 0 ? "-" : "+", 0, x);
}

/// Rounds decimal digits to a multiple of 10**places, with ties to even. `is_more` says that a fraction
/// follows.
std::string rounded_digits(std::string digits, std::size_t places, bool is_more) {
  digits.insert(0, places + 1, '0');
  const std::size_t kept = digits.size() - places;
  const int to_half = digits.compare(kept, places, "5" + std::string(places - 1, '0'));
  bool carries = to_half > 0 || (to_half == 0 && (is_more || (digits[kept - 1] - '0') % 2 == 1));
  digits.replace(kept, places, places, '0');
  for (std::size_t i = kept; carries; --i) {
    carries = digits[i - 1] == '9';
    digits[i - 1] = carries ? '0' : static_cast<char>(digits[i - 1] + 1);
  }
  return digits;
}

/// In decimal, so that `round(2.675, 2)` sees the float's exact value, as Python does.
Value round_number(const Invocation& a) {
  const Value& x = a.value("x");
  if (!x.is_number()) a.refuse("x", x.is_tensor() ? "a number; use item() or torch.round" : "a number");
  if (!a.has("ndigits")) return rounded_to_int(a, std::nearbyint);
  constexpr std::int64_t beyond_any_float = 400;
  const std::int64_t places = std::clamp(a.integer("ndigits"), -beyond_any_float, beyond_any_float);
  if (x.is_integer() && places >= 0) return Value::from_int(x.integer());
  if (!std::isfinite(x.real())) return x;
  if (places >= 0) return read_float(format_float(x.real(), {.precision = places, .type = 'f'}));
  const bool is_negative = std::signbit(x.real());
  const double whole = std::trunc(x.real());
  const std::string digits = x.is_integer() ? repr(Value::from_int(x.integer()))
                                            : format_float(whole, {.precision = 0, .type = 'f'});
  const std::string rounded = rounded_digits(digits.substr(is_negative ? 1 : 0), -places, whole != x.real());
  const Value magnitude = x.is_integer() ? read_integer(rounded, 10) : read_float(rounded);
  if (magnitude.is_none() || std::isinf(magnitude.real()))
    a.refuse("x", "small enough for its rounded value to fit");
  return number_operation("*", magnitude, is_negative ? -1 : 1);
}

Value apply_operator(const Invocation& a, std::string_view symbol) {
  return binary_operation(a.interpreter(), symbol, a.values()[0], a.values()[1]);
}

bool is_close(const Invocation& a) {
  const double x = a.real("a");
  const double y = a.real("b");
  const double allowed = std::max(a.real("rel_tol") * std::max(std::abs(x), std::abs(y)), a.real("abs_tol"));
  return x == y || (std::isfinite(x) && std::isfinite(y) && std::abs(x - y) <= allowed);
}

/// Where C returns NaN or an infinity for a finite argument, Python raises an error.
double checked_math(const Invocation& a, double (*compute)(double)) {
  const double x = number_argument(a).real();
  const double result = compute(x);
  const bool failed = std::isnan(result) ? !std::isnan(x) : std::isinf(result) && std::isfinite(x);
  if (failed) a.refuse("x", "a number with a finite, real result");
  return result;
}

Value factorial(const Invocation& a) {
  const std::int64_t n = a.integer("n");
  if (n < 0) a.refuse("n", "zero or more");
  Value product = 1;
  for (std::int64_t factor = 2; factor <= n; ++factor) product = number_operation("*", product, factor);
  return product;
}

const Family number_functions{
    {"float(x=0.0)", global, [](const Invocation& a) { return to_float(a); }},
    {"int(x=0)", global, [](const Invocation& a) { return to_int(a); }},
    {"abs(x)", global, [](const Invocation& a) { return absolute(a); }},
    {"round(x, ndigits=None)", global, [](const Invocation& a) { return round_number(a); }},
    {"pow(input, exponent)", global, [](const Invocation& a) { return apply_operator(a, "**"); }},
    {"divmod(x, y)", global,
     [](const Invocation& a) {
       return Value::sequence(Type::tuple, {apply_operator(a, "//"), apply_operator(a, "%")});
     }},
};

const Family math{
    {"math.pi()", global | attribute, [](const Invocation&) { return std::numbers::pi; }},
    {"math.e()", global | attribute, [](const Invocation&) { return std::numbers::e; }},
    {"math.tau()", global | attribute, [](const Invocation&) { return 2 * std::numbers::pi; }},
    {"math.inf()", global | attribute,
     [](const Invocation&) { return std::numeric_limits<double>::infinity(); }},
    {"math.nan()", global | attribute,
     [](const Invocation&) { return std::numeric_limits<double>::quiet_NaN(); }},
    {"math.sqrt(x)", global, [](const Invocation& a) { return checked_math(a, std::sqrt); }},
    {"math.exp(x)", global, [](const Invocation& a) { return checked_math(a, std::exp); }},
    {"math.log(x)", global, [](const Invocation& a) { return checked_math(a, std::log); }},
    {"math.log(x, base)", global,
     [](const Invocation& a) {
       if (a.real("base") <= 0) a.refuse("base", "positive");
       return number_operation("/", checked_math(a, std::log), std::log(a.real("base")));
     }},
    {"math.log2(x)", global, [](const Invocation& a) { return checked_math(a, std::log2); }},
    {"math.log10(x)", global, [](const Invocation& a) { return checked_math(a, std::log10); }},
    {"math.log1p(x)", global, [](const Invocation& a) { return checked_math(a, std::log1p); }},
    {"math.sin(x)", global, [](const Invocation& a) { return checked_math(a, std::sin); }},
    {"math.cos(x)", global, [](const Invocation& a) { return checked_math(a, std::cos); }},
    {"math.tan(x)", global, [](const Invocation& a) { return checked_math(a, std::tan); }},
    {"math.atan(x)", global, [](const Invocation& a) { return checked_math(a, std::atan); }},
    {"math.erf(x)", global, [](const Invocation& a) { return checked_math(a, std::erf); }},
    {"math.tanh(x)", global, [](const Invocation& a) { return checked_math(a, std::tanh); }},
    {"math.isnan(x)", global, [](const Invocation& a) { return std::isnan(number_argument(a).real()); }},
    {"math.isinf(x)", global, [](const Invocation& a) { return std::isinf(number_argument(a).real()); }},
    {"math.isfinite(x)", global,
     [](const Invocation& a) { return std::isfinite(number_argument(a).real()); }},
    {"math.pow(x, y)", global,
     [](const Invocation& a) { return number_operation("**", a.real("x"), a.real("y")); }},
    {"math.isclose(a, b, *, rel_tol=1e-09, abs_tol=0.0)", global,
     [](const Invocation& a) { return is_close(a); }},
    {"math.factorial(n)", global, [](const Invocation& a) { return factorial(a); }},
    {"math.floor(x)", global, [](const Invocation& a) { return rounded_to_int(a, std::floor); }},
    {"math.ceil(x)", global, [](const Invocation& a) { return rounded_to_int(a, std::ceil); }},
};

}  // namespace
}  // namespace kiln::repl
