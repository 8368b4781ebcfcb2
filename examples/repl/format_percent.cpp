// `'%d and %.2f' % (...)`.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "errors.h"
#include "format.h"
#include "operators.h"
#include "text.h"

namespace kiln::repl {
namespace {

std::string converted_by_percent(const Value& given, FormatSpec spec) {
  const auto refuse = [&](std::string_view expected) {
    return ValueError(fmt::format("'%{}' needs {}, got {}", spec.type, expected, summary(given)));
  };
  if (is_one_of(spec.type, "src")) {
    spec.fill = " ";
    if (spec.align != '<') spec.align = '>';
    if (spec.type != 'c') return format_text(spec.type == 'r' ? repr(given) : str(given), spec);
    spec.precision.reset();
    if (given.is(Type::string) && length(given) == 1) return format_text(given.text(), spec);
  }
  const Value value = given.is_tensor() && given.tensor().numel() == 1 ? given.tensor().item() : given;
  if (!value.is_number()) throw refuse("a number");
  if (is_one_of(spec.type, "eEfFgG")) return format_float(value.real(), spec);
  if (value.is_integer()) return format_integer(value.integer(), spec);
  if (!is_one_of(spec.type, "diu")) throw refuse("an integer");
  if (!(std::abs(value.real()) < 0x1p127)) throw refuse("a finite number below 2**127");
  return format_integer(static_cast<Int>(value.real()), spec);
}

class PercentFiller {
 public:
  PercentFiller(std::string_view text, const Value& values)
      : text_(text),
        values_(values),
        items_(values.is(Type::tuple) || values.is(Type::size) ? values.items() : std::vector{values}) {}

  std::string run() {
    std::string result;
    while (!text_.empty()) {
      if (skip("%") == 0) {
        result += text_[0];
        text_.remove_prefix(1);
      } else {
        result += skip("%") != 0 ? "%" : conversion();
        check_sequence_length(result.size());
      }
    }
    // Python takes whatever can be indexed for a mapping, whose items need not be used.
    const bool is_mapping = values_.is(Type::dict) || values_.is(Type::list) || values_.is_tensor();
    if (used_ < items_.size() && !is_mapping)
      throw ValueError(fmt::format("'%': the text takes {} values, got {}", used_, items_.size()));
    return result;
  }

 private:
  char skip(std::string_view set) { return take_one_of(text_, set); }

  const Value& next_value() {
    if (used_ == items_.size())
      throw ValueError(fmt::format("'%': the text takes more than {} values", used_));
    return items_[used_++];
  }

  /// Digits, or `*` for the next value.
  Int amount() {
    if (skip("*") == 0) return take_width(text_).value_or(0);
    const Value& given = next_value();
    if (!given.is_integer()) throw ValueError("'%*' needs an integer, got " + summary(given));
    return given.scalar().to<std::int64_t>();
  }

  void select_by_key() {
    const std::size_t end = text_.find(')');
    if (end == std::string_view::npos) throw ValueError("'%(' is never closed");
    if (!values_.is(Type::dict)) throw ValueError("'%(name)' needs a dict, got " + summary(values_));
    items_ = {get_item(values_, std::string(text_.substr(0, end)))};
    used_ = 0;
    text_.remove_prefix(end + 1);
  }

  std::string conversion() {
    if (skip("(") != 0) select_by_key();
    std::string flags;
    while (const char flag = skip("-+ #0")) flags += flag;
    FormatSpec spec{.sign = is_one_of('+', flags)   ? '+'
                            : is_one_of(' ', flags) ? ' '
                                                    : '-',
                    .is_alternate = is_one_of('#', flags)};
    const Int width = amount();
    spec.width = checked_width(width < 0 ? -width : width);
    if (width < 0 || is_one_of('-', flags)) {
      spec.align = '<';
    } else if (is_one_of('0', flags)) {
      spec.fill = "0";
      spec.align = '=';
    }
    if (skip(".") != 0) spec.precision = checked_width(std::max<Int>(amount(), 0));
    skip("hlL");
    spec.type = skip("diuoxXeEfFgGcrs");
    if (spec.type == 0)
      throw ValueError("'%' must be followed by one of diuoxXeEfFgGcrs; a plain one is written '%%'");
    return converted_by_percent(next_value(), spec);
  }

  std::string_view text_;
  const Value& values_;
  std::vector<Value> items_;
  std::size_t used_ = 0;
};

}  // namespace

std::string format_percent(std::string_view text, const Value& values) {
  return PercentFiller(text, values).run();
}

}  // namespace kiln::repl
