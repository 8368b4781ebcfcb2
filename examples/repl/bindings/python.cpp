// Python's built-in functions, and a little of `math`.

#include <cmath>
#include <limits>
#include <numbers>

#include "binding.h"
#include "interpreter.h"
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

void print(const Invocation& a) {
  const std::string_view separator = a.optional_text("sep").value_or(" ");
  const std::vector<Value>& values = a.value("values").items();
  std::string text;
  for (std::size_t i = 0; i < values.size(); ++i) text.append(i > 0 ? separator : "").append(str(values[i]));
  a.interpreter().write(text.append(a.optional_text("end").value_or("\n")));
}

/// As a list, since nothing here loops over one lazily.
Value range(const Invocation& a, std::int64_t start, std::int64_t step) {
  if (step == 0) a.refuse("step", "other than zero");
  const Int stop = a.integer("stop");
  check_sequence_length((stop - start) / step);
  std::vector<Value> items;
  for (Int i = start; step > 0 ? i < stop : i > stop; i += step) items.push_back(Value::from_int(i));
  return Value::sequence(Type::list, std::move(items));
}

Value extreme(const Invocation& a, std::string_view beats) {
  const Value& values = a.value("values");
  const std::vector<Value> items = iterate(values.items().size() == 1 ? values.items()[0] : values);
  if (items.empty()) a.refuse("values", "at least one");
  const Value* best = items.data();
  for (const Value& item : items) {
    if (is_true(binary_operation(a.interpreter(), beats, item, *best))) best = &item;
  }
  return *best;
}

Value total(const Invocation& a) {
  Value sum = a.value("start");
  for (const Value& item : iterate(a.value("iterable")))
    sum = binary_operation(a.interpreter(), "+", sum, item);
  return sum;
}

/// Where C returns NaN or an infinity for a finite argument, Python raises an error.
double checked_math(const Invocation& a, double (*compute)(double)) {
  const double x = number_argument(a).real();
  const double result = compute(x);
  const bool failed = std::isnan(result) ? !std::isnan(x) : std::isinf(result) && std::isfinite(x);
  if (failed) a.refuse("x", "a number with a finite, real result");
  return result;
}

const Family builtins{
    {"print(*values=(), sep=' ', end='\n')", global, [](const Invocation& a) { print(a); }},
    {"len(obj)", global, [](const Invocation& a) { return length(a.value("obj")); }},
    {"float(x=0.0)", global, [](const Invocation& a) { return to_float(a); }},
    {"int(x=0)", global, [](const Invocation& a) { return to_int(a); }},
    {"bool(x=False)", global, [](const Invocation& a) { return is_true(a.value("x")); }},
    {"abs(x)", global, [](const Invocation& a) { return absolute(a); }},
    {"str(object='')", global, [](const Invocation& a) { return str(a.value("object")); }},
    {"repr(obj)", global, [](const Invocation& a) { return repr(a.value("obj")); }},
    {"tuple(iterable=())", global,
     [](const Invocation& a) { return Value::sequence(Type::tuple, iterate(a.value("iterable"))); }},
    {"list(iterable=())", global,
     [](const Invocation& a) { return Value::sequence(Type::list, iterate(a.value("iterable"))); }},
    {"range(stop)", global, [](const Invocation& a) { return range(a, 0, 1); }},
    {"range(start, stop, step=1)", global,
     [](const Invocation& a) { return range(a, a.integer("start"), a.integer("step")); }},
    {"slice(stop)", global,
     [](const Invocation& a) {
       return Value::sequence(Type::slice, {Value(), a.value("stop"), Value()});
     }},
    {"slice(start, stop, step=None)", global,
     [](const Invocation& a) { return Value::sequence(Type::slice, a.values()); }},
    {"Ellipsis()", global | attribute, [](const Invocation&) { return Value::ellipsis(); }},
    {"max(*values)", global, [](const Invocation& a) { return extreme(a, ">"); }},
    {"min(*values)", global, [](const Invocation& a) { return extreme(a, "<"); }},
    {"sum(iterable, start=0)", global, [](const Invocation& a) { return total(a); }},
    {"dict.keys(self)", global,
     [](const Invocation& a) { return Value::sequence(Type::list, iterate(a.value("self"))); }},
    {"dict.values(self)", global,
     [](const Invocation& a) { return Value::sequence(Type::list, a.value("self").items()); }},
};

const Family math{
    {"math.pi()", global | attribute, [](const Invocation&) { return std::numbers::pi; }},
    {"math.e()", global | attribute, [](const Invocation&) { return std::numbers::e; }},
    {"math.inf()", global | attribute,
     [](const Invocation&) { return std::numeric_limits<double>::infinity(); }},
    {"math.nan()", global | attribute,
     [](const Invocation&) { return std::numeric_limits<double>::quiet_NaN(); }},
    {"math.sqrt(x)", global, [](const Invocation& a) { return checked_math(a, std::sqrt); }},
    {"math.exp(x)", global, [](const Invocation& a) { return checked_math(a, std::exp); }},
    {"math.log(x)", global, [](const Invocation& a) { return checked_math(a, std::log); }},
    {"math.floor(x)", global, [](const Invocation& a) { return rounded_to_int(a, std::floor); }},
    {"math.ceil(x)", global, [](const Invocation& a) { return rounded_to_int(a, std::ceil); }},
};

}  // namespace
}  // namespace kiln::repl
