// Python's format specs: reading one, and checking it against the value.

#include "format.h"

#include <fmt/core.h>

#include "errors.h"
#include "text.h"

namespace kiln::repl {
namespace {

constexpr int max_width = 100'000;

std::optional<FormatSpec> read_spec(std::string_view text, bool is_number) {
  constexpr std::string_view aligns = "<>^=";
  FormatSpec spec;
  const std::vector<std::string_view> start = characters(text.substr(0, 5));
  const bool has_fill = start.size() > 1 && is_one_of(start[1][0], aligns);
  if (has_fill) {
    spec.fill = start[0];
    text.remove_prefix(spec.fill.size());
  }
  spec.align = take_one_of(text, aligns);
  spec.sign = take_one_of(text, "+- ");
  spec.drops_negative_zero = take_one_of(text, "z") != 0;
  spec.is_alternate = take_one_of(text, "#") != 0;
  if (!has_fill && take_one_of(text, "0") != 0) {
    spec.fill = "0";
    if (spec.align == 0 && is_number) spec.align = '=';
  }
  spec.width = take_width(text).value_or(0);
  spec.grouping = take_one_of(text, ",_");
  if (take_one_of(text, ".") != 0) {
    spec.precision = take_width(text);
    if (!spec.precision) return {};
  }
  spec.type = take_one_of(text, "sbcdoxXneEfFgG%");
  return text.empty() ? std::optional(spec) : std::nullopt;
}

/// Nothing if the spec does not suit the value.
std::optional<std::string> format_by_spec(const Value& value, const FormatSpec& spec) {
  const bool has_sign_or_prefix = spec.sign != 0 || spec.is_alternate;
  if (value.is(Type::string)) {
    if (has_sign_or_prefix || spec.drops_negative_zero || spec.grouping != 0 || spec.align == '=') return {};
    return spec.type == 0 || spec.type == 's' ? std::optional(format_text(value.text(), spec)) : std::nullopt;
  }
  if (spec.grouping != 0 && is_one_of(spec.type, spec.grouping == ',' ? "cnboxX" : "cn")) return {};
  if (is_one_of(spec.type, "eEfFgG%") || (!value.is_integer() && (spec.type == 0 || spec.type == 'n')))
    return format_float(value.real(), spec);
  if (!value.is_integer() || spec.type == 's' || spec.precision || spec.drops_negative_zero) return {};
  if (spec.type == 'c' && has_sign_or_prefix) return {};
  return format_integer(value.integer(), spec);
}

}  // namespace

std::size_t checked_width(Int width) {
  if (width > max_width)
    throw ValueError(fmt::format("format: a width or a precision is at most {}", max_width));
  return static_cast<std::size_t>(width);
}

std::optional<std::size_t> take_width(std::string_view& text) {
  std::optional<std::size_t> width;
  while (const char digit = take_one_of(text, "0123456789"))
    width = checked_width(width.value_or(0) * 10 + (digit - '0'));
  return width;
}

std::string format_value(const Value& value, std::string_view spec, std::string_view conversion) {
  if (!conversion.empty()) return format_value(conversion == "r" ? repr(value) : str(value), spec);
  if (value.is_tensor() && value.tensor().dim() == 0) return format_value(value.tensor().item(), spec);
  if (spec.empty()) return str(value);
  if (!value.is_number() && !value.is(Type::string)) {
    throw ValueError(
        fmt::format("format: '{}' does not apply to {}; {}", spec, summary(value),
                    value.is_tensor() ? "use item(), or format each element" : "use str() or !s first"));
  }
  const std::optional<FormatSpec> parsed = read_spec(spec, value.is_number());
  if (!parsed) {
    throw ValueError(fmt::format(
        "format: '{}' is not of the form [[fill]align][sign][z][#][0][width][grouping][.precision][type]",
        spec));
  }
  if (const std::optional<std::string> text = format_by_spec(value, *parsed)) return *text;
  throw ValueError(
      fmt::format("format: '{}' does not apply to the {} {}", spec, type_name(value), summary(value)));
}

}  // namespace kiln::repl
