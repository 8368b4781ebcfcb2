// Numbers and text laid out by a spec. Libraries give the digits; their grouping, padding and `g` are not
// Python's.

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "errors.h"
#include "format.h"
#include "text.h"

namespace kiln::repl {
namespace {

std::string padded(const std::string& prefix, std::string_view body, const FormatSpec& spec,
                   char default_align) {
  const std::size_t missing = spec.width - std::min(spec.width, prefix.size() + character_count(body));
  const char align = spec.align != 0 ? spec.align : default_align;
  const std::size_t before = align == '<' ? 0 : align == '^' ? missing / 2 : missing;
  const auto fill = [&](std::size_t count) {
    std::string text;
    while (count-- > 0) text += spec.fill;
    return text;
  };
  return (align == '=' ? prefix + fill(before) : fill(before) + prefix).append(body) + fill(missing - before);
}

std::string sign_for(bool is_negative, const FormatSpec& spec) {
  return is_negative ? "-" : spec.sign == '+' ? "+" : spec.sign == ' ' ? " " : "";
}

/// `digits` are grouped, and `rest` follows them.
std::string laid_out(const std::string& prefix, std::string digits, std::string_view rest,
                     const FormatSpec& spec) {
  if (spec.grouping != 0 && !digits.empty()) {
    const std::size_t group = is_one_of(spec.type, "boxX") ? 4 : 3;
    std::size_t count = digits.size();
    // Zeros that pad the number are grouped too.
    if (spec.fill == "0" && spec.align == '=') {
      while (prefix.size() + count + (count - 1) / group + rest.size() < spec.width) ++count;
    }
    const std::string plain = digits.insert(0, count - digits.size(), '0');
    digits.clear();
    for (std::size_t i = 0; i < count; ++i) {
      if (i > 0 && (count - i) % group == 0) digits += spec.grouping;
      digits += plain[i];
    }
  }
  return padded(prefix, digits.append(rest), spec, '>');
}

std::string in_case_of(char type, std::string text) {
  if (type != to_lower(type)) std::transform(text.begin(), text.end(), text.begin(), to_upper);
  return text;
}

/// With `e` or `f`. A double's exact digits end within 1074 places, and the rest are zeros.
std::string with_places(double magnitude, char type, std::size_t places) {
  const std::size_t exact = std::min<std::size_t>(places, 1100);
  std::string text(exact + 320, '\0');
  const std::chars_format form = type == 'e' ? std::chars_format::scientific : std::chars_format::fixed;
  text.resize(
      std::to_chars(text.data(), text.data() + text.size(), magnitude, form, static_cast<int>(exact)).ptr -
      text.data());
  return text.insert(std::min(text.find('e'), text.size()), places - exact, '0');
}

/// `g`, or no type at all, which differs in always showing that the number is a float.
std::string with_significant_digits(double magnitude, const FormatSpec& spec) {
  const int count = static_cast<int>(std::max<std::size_t>(spec.precision.value_or(6), 1));
  std::string text = with_places(magnitude, 'e', count - 1);
  const int exponent = std::stoi(text.substr(text.find('e') + 1));
  const bool is_fixed = exponent >= -4 && exponent < (spec.type == 0 ? count - 1 : count);
  if (is_fixed) text = with_places(magnitude, 'f', count - 1 - exponent);
  if (spec.is_alternate || text.find('.') == std::string::npos) return text;
  const std::size_t end = std::min(text.find('e'), text.size());
  std::size_t kept = text.find_last_not_of('0', end - 1) + 1;
  if (text[kept - 1] == '.') kept = is_fixed && spec.type == 0 ? kept + 1 : kept - 1;
  return text.erase(kept, end - kept);
}

std::string float_digits(double magnitude, const FormatSpec& spec) {
  if (!std::isfinite(magnitude)) return std::isnan(magnitude) ? "nan" : "inf";
  std::string text = is_one_of(spec.type, "eEfF%")
                         ? with_places(magnitude, to_lower(spec.type), spec.precision.value_or(6))
                     : spec.type == 0 && !spec.precision ? repr(magnitude)
                                                         : with_significant_digits(magnitude, spec);
  if (spec.is_alternate && text.find('.') == std::string::npos)
    text.insert(std::min(text.find('e'), text.size()), ".");
  return text;
}

}  // namespace

std::string format_text(std::string_view text, const FormatSpec& spec) {
  if (spec.precision && *spec.precision < character_count(text))
    text = text.substr(0, characters(text)[*spec.precision].data() - text.data());
  return padded("", text, spec, '<');
}

std::string format_integer(Int number, const FormatSpec& spec) {
  if (spec.type == 'c') {
    if (number < 0 || number > last_code_point)
      throw ValueError(fmt::format("no character has the code {}", number));
    return padded("", to_utf8(static_cast<char32_t>(number)), spec, '>');
  }
  const bool is_decimal = !is_one_of(spec.type, "boxX");
  std::string digits =
      fmt::format(fmt::runtime(std::string("{:") + (is_decimal ? 'd' : spec.type) + "}"), number);
  if (number < 0) digits.erase(0, 1);
  if (spec.precision > digits.size()) digits.insert(0, *spec.precision - digits.size(), '0');
  std::string prefix = sign_for(number < 0, spec);
  if (spec.is_alternate && !is_decimal) prefix += {'0', spec.type};
  return laid_out(prefix, digits, "", spec);
}

std::string format_float(double number, const FormatSpec& spec) {
  const bool is_percent = spec.type == '%';
  const std::string text =
      in_case_of(spec.type, float_digits(std::abs(is_percent ? number * 100 : number), spec));
  const bool shows_zero = is_digit(text[0]) && text.find_first_of("123456789") == std::string::npos;
  const bool is_negative =
      std::signbit(number) && !std::isnan(number) && !(shows_zero && spec.drops_negative_zero);
  const std::size_t whole = std::min(text.find_first_not_of("0123456789"), text.size());
  return laid_out(sign_for(is_negative, spec), text.substr(0, whole),
                  text.substr(whole) + (is_percent ? "%" : ""), spec);
}

}  // namespace kiln::repl
