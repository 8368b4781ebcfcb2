// `'{} and {name:.2f}'.format(...)`.

#include <algorithm>

#include "attributes.h"
#include "errors.h"
#include "format.h"
#include "lexer.h"
#include "operators.h"
#include "text.h"

namespace kiln::repl {
namespace {

/// Removes and returns the text before the first of `stops`.
std::string_view take_until(std::string_view& text, std::string_view stops) {
  const std::string_view taken = text.substr(0, text.find_first_of(stops));
  text.remove_prefix(taken.size());
  return taken;
}

Value index_or_key(std::string_view text) {
  const Value index = std::all_of(text.begin(), text.end(), is_digit) ? read_integer(text, 10) : Value();
  return index.is_none() ? std::string(text) : index;
}

class FieldFiller {
 public:
  FieldFiller(Interpreter& interpreter, const Value& positional, const Value& keywords)
      : interpreter_(interpreter), positional_(positional), keywords_(keywords) {}

  /// Takes all of `text`, or a spec up to its field's closing brace.
  std::string fill(std::string_view& text, int depth) {
    std::string result(take_until(text, "{}"));
    for (; !text.empty() && !(depth > 0 && text[0] == '}'); result += take_until(text, "{}")) {
      if (depth == 0 && text.size() > 1 && text[1] == text[0]) {
        result += text[0];
        text.remove_prefix(2);
      } else if (text[0] == '}') {
        throw ValueError("format: a '}' outside a field is written '}}'");
      } else {
        result += field(text, depth);
        check_sequence_length(result.size());
      }
    }
    return result;
  }

 private:
  static bool skip(std::string_view& text, char c) { return take_one_of(text, {&c, 1}) != 0; }

  std::string field(std::string_view& text, int depth) {
    if (depth > 1) throw ValueError("format: a field inside a spec cannot hold another");
    skip(text, '{');
    Value value = argument(take_until(text, ".[!:}"));
    while (text.starts_with('.') || text.starts_with('[')) {
      if (skip(text, '.')) {
        value = read_attribute(interpreter_, value, take_until(text, ".[!:}"));
      } else if (skip(text, '[')) {
        value = get_item(value, index_or_key(take_until(text, "]")));
        skip(text, ']');
      }
    }
    std::string_view conversion;
    if (skip(text, '!')) {
      conversion = take_until(text, ":}");
      if (conversion != "r" && conversion != "s") throw ValueError("format: expected 'r' or 's' after '!'");
    }
    const std::string spec = skip(text, ':') ? fill(text, depth + 1) : "";
    if (!skip(text, '}')) throw ValueError("format: a '{' is never closed; a plain one is written '{{'");
    return format_value(value, spec, conversion);
  }

  Value argument(std::string_view name) {
    const Value key = name.empty() ? Value(automatic_++) : index_or_key(name);
    if (key.is(Type::string)) {
      if (const Value* given = keywords_.contents().find(name)) return *given;
      throw ValueError("format: there is no argument named " + repr(key));
    }
    has_numbered_ = has_numbered_ || !name.empty();
    if (has_numbered_ && automatic_ > 0) throw ValueError("format: either all fields have numbers, or none");
    if (key.integer() >= length(positional_))
      throw ValueError("format: there is no argument number " + repr(key));
    return get_item(positional_, key);
  }

  Interpreter& interpreter_;
  const Value& positional_;
  const Value& keywords_;
  int automatic_ = 0;
  bool has_numbered_ = false;
};

}  // namespace

std::string format_fields(Interpreter& interpreter, std::string_view text, const Value& positional,
                          const Value& keywords) {
  return FieldFiller(interpreter, positional, keywords).fill(text, 0);
}

}  // namespace kiln::repl
