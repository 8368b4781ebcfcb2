#include "operators.h"

#include <fmt/core.h>

#include <algorithm>

#include "classes.h"
#include "dicts.h"
#include "errors.h"
#include "format.h"
#include "iteration.h"
#include "library.h"
#include "text.h"

namespace kiln::repl {
namespace {

std::string function_for(std::string_view symbol) {
  static constexpr std::pair<std::string_view, const char*> functions[] = {
      {"+", "add"},        {"-", "sub"},        {"*", "mul"},    {"/", "div"}, {"//", "floor_divide"},
      {"%", "remainder"},  {"**", "pow"},       {"@", "matmul"}, {"==", "eq"}, {"!=", "ne"},
      {"<", "lt"},         {"<=", "le"},        {">", "gt"},     {">=", "ge"}, {"&", "bitwise_and"},
      {"|", "bitwise_or"}, {"^", "bitwise_xor"}};
  for (const auto& [known, function] : functions) {
    if (known == symbol) return function;
  }
  throw ValueError(fmt::format("'{}' does not apply to tensors", symbol));
}

[[noreturn]] void throw_unsupported(std::string_view symbol, const Value& left, const Value& right) {
  throw ValueError(
      fmt::format("'{}' does not apply to {} and {}", symbol, type_name(left), type_name(right)));
}

bool is_tensor_operation(const Value& left, const Value& right) {
  if (left.acts_as_tensor()) return right.acts_as_tensor() || right.is_number();
  return left.is_number() && right.acts_as_tensor();
}

/// A `torch.Size` is a tuple.
bool are_like_sequences(const Value& left, const Value& right) {
  return left.is_sequence() && right.is_sequence() && left.is(Type::list) == right.is(Type::list);
}

bool is_identical(const Value& left, const Value& right) {
  if (is_class(left) || is_class(right)) {
    // `nn.Linear` is the class whose full name is torch.nn.modules.linear.Linear.
    const Value& other = is_class(left) ? right : left;
    return (other.is(Type::function) || other.is(Type::module)) &&
           last_name(left.text()) == last_name(right.text());
  }
  if (left.type() != right.type()) return false;
  if (left.is(Type::object)) return left.contents().object == right.contents().object;
  if (left.is_tensor()) return left.tensor().is_same(right.tensor());
  if (left.is(Type::real)) return left.real() == right.real();
  if (!left.has_contents()) return left.integer() == right.integer();
  const bool is_named = left.is(Type::module) || (left.is(Type::function) && left.items().empty());
  return is_named ? left.text() == right.text() : left.shares_contents(right);
}

bool dicts_match(Interpreter& interpreter, Contents& left, Contents& right) {
  for (std::size_t i = 0; i < left.names.size(); ++i) {
    const Value* other = right.find(left.names[i]);
    if (other == nullptr || !items_match(interpreter, left.items[i], *other)) return false;
  }
  return left.names.size() == right.names.size();
}

bool order_satisfies(std::string_view symbol, double order) {
  if (symbol == "==") return order == 0;
  if (symbol == "!=") return order != 0;
  return (symbol[0] == '<' ? order < 0 : order > 0) || (symbol.ends_with('=') && order == 0);
}

Value compare(Interpreter& interpreter, std::string_view symbol, const Value& left, const Value& right) {
  const bool is_equality = symbol == "==" || symbol == "!=";
  if (left.is_number() && right.is_number()) return order_satisfies(symbol, compare_numbers(left, right));
  if (left.is(Type::string) && right.is(Type::string))
    return order_satisfies(symbol, left.text().compare(right.text()));
  if (are_like_sequences(left, right)) {
    const std::vector<Value>& a = left.items();
    const std::vector<Value>& b = right.items();
    for (std::size_t i = 0; i < std::min(a.size(), b.size()); ++i) {
      if (items_match(interpreter, a[i], b[i])) continue;
      return is_equality ? Value(symbol == "!=") : binary_operation(interpreter, symbol, a[i], b[i]);
    }
    return order_satisfies(symbol, static_cast<double>(a.size()) - static_cast<double>(b.size()));
  }
  if (!is_equality) throw_unsupported(symbol, left, right);
  const bool both_dicts = left.is(Type::dict) && right.is(Type::dict);
  const bool equal =
      both_dicts ? dicts_match(interpreter, left.contents(), right.contents()) : is_identical(left, right);
  return equal == (symbol == "==");
}

bool contains(Interpreter& interpreter, const Value& container, const Value& item) {
  if (container.is(Type::string)) {
    if (!item.is(Type::string)) throw_unsupported("in", item, container);
    return container.text().find(item.text()) != std::string::npos;
  }
  if (container.is_tensor())
    return is_true(call_function(interpreter, "torch.eq", {{container, item}}).tensor().any());
  // A tensor is never a key here, but Python lets one ask.
  if (container.is(Type::dict))
    return !item.is_tensor() && container.contents().find(key_name(item)) != nullptr;
  if (const std::optional<Range> range = container.lazy_range(); range && item.is_integer()) {
    // A range's items fit in int64, so no difference that matters overflows.
    return range->contains(std::clamp(item.integer(), -(Int{1} << 64), Int{1} << 64));
  }
  const Value iterator = iterator_over(container);
  while (const std::optional<Value> each = next_item(iterator)) {
    if (items_match(interpreter, *each, item)) return true;
  }
  return false;
}

Value concatenate(const Value& left, const Value& right) {
  check_sequence_length(static_cast<Int>(length(left)) + length(right));
  if (left.is(Type::string)) return left.text() + right.text();
  std::vector<Value> items = left.items();
  items.insert(items.end(), right.items().begin(), right.items().end());
  const bool all_integers =
      std::all_of(items.begin(), items.end(), [](const Value& v) { return v.is_integer(); });
  const bool is_size = (left.is(Type::size) || right.is(Type::size)) && all_integers;
  return Value::sequence(is_size               ? Type::size
                         : left.is(Type::list) ? Type::list
                                               : Type::tuple,
                         std::move(items));
}

Value repeat(const Value& sequence, const Value& times) {
  const std::size_t size = length(sequence);
  const std::int64_t count = size == 0 ? 0 : std::max<std::int64_t>(times.scalar().to<std::int64_t>(), 0);
  check_sequence_length(static_cast<Int>(count) * size);
  Contents result;
  for (std::int64_t i = 0; i < count; ++i) {
    if (sequence.is(Type::string)) result.text += sequence.text();
    result.items.insert(result.items.end(), sequence.items().begin(), sequence.items().end());
  }
  return {sequence.type(), std::move(result)};
}

}  // namespace

bool items_match(Interpreter& interpreter, const Value& left, const Value& right) {
  const RecursionGuard guard;
  return is_identical(left, right) || is_true(binary_operation(interpreter, "==", left, right));
}

void extend_list(const Value& list, const Value& iterable) {
  const std::vector<Value> more = iterate(iterable);
  std::vector<Value>& items = list.contents().items;
  check_sequence_length(items.size() + more.size());
  items.insert(items.end(), more.begin(), more.end());
}

Value unary_operation(Interpreter& interpreter, std::string_view symbol, const Value& operand) {
  if (symbol == "not") return !is_true(operand);
  if (operand.acts_as_tensor()) {
    if (symbol == "+") return operand;
    return call_function(interpreter, symbol == "-" ? "torch.neg" : "torch.bitwise_not", {{operand}});
  }
  if (operand.is(Type::real) && symbol != "~") return symbol == "-" ? -operand.real() : operand.real();
  if (!operand.is_integer())
    throw ValueError(fmt::format("unary '{}' does not apply to {}", symbol, type_name(operand)));
  return symbol == "~" ? Value::from_int(~operand.integer()) : number_operation(symbol, 0, operand);
}

Value binary_operation(Interpreter& interpreter, std::string_view symbol, const Value& left,
                       const Value& right) {
  if (symbol == "is" || symbol == "is not") return is_identical(left, right) == (symbol == "is");
  if (symbol == "in" || symbol == "not in") return contains(interpreter, right, left) == (symbol == "in");
  if (is_tensor_operation(left, right))
    return call_function(interpreter, "torch." + function_for(symbol), {{left, right}});
  if (symbol == "<" || symbol == ">" || symbol.ends_with('='))
    return compare(interpreter, symbol, left, right);
  if (left.is_number() && right.is_number()) return number_operation(symbol, left, right);
  if (symbol == "%" && left.is(Type::string)) return format_percent(left.text(), right);

  const auto is_repeatable = [](const Value& v) { return v.is_sequence() || v.is(Type::string); };
  const bool both_strings = left.is(Type::string) && right.is(Type::string);
  if (symbol == "+" && (both_strings || are_like_sequences(left, right))) return concatenate(left, right);
  if (symbol == "*" && is_repeatable(left) && right.is_integer()) return repeat(left, right);
  if (symbol == "*" && left.is_integer() && is_repeatable(right)) return repeat(right, left);
  throw_unsupported(symbol, left, right);
}

Value augmented_operation(Interpreter& interpreter, std::string_view symbol, const Value& left,
                          const Value& right) {
  if (left.is_tensor() && symbol != "@" && is_tensor_operation(left, right)) {
    return call_function(interpreter, "Tensor." + function_for(symbol) + "_", {{left, right}});
  }
  if (!left.is(Type::list)) return binary_operation(interpreter, symbol, left, right);
  if (symbol == "+") {
    extend_list(left, right);
  } else {
    left.contents().items = binary_operation(interpreter, symbol, left, right).items();
  }
  return left;
}

bool is_true(const Value& value) {
  if (value.is_number()) return value.real() != 0;
  if (value.is_sequence() || value.is(Type::string) || value.is(Type::dict)) return length(value) > 0;
  if (!value.acts_as_tensor())
    return value.is(Type::object) ? value.contents().object->length() != 0 : !value.is_none();
  if (!value.is_tensor() || value.tensor().numel() != 1) {
    throw ValueError("bool: the truth of " + summary(value) + " is ambiguous; use any() or all()");
  }
  return value.tensor().item<bool>();
}

std::size_t length(const Value& value) {
  if (const std::optional<Range> range = value.lazy_range()) return static_cast<std::size_t>(range->count);
  if (value.is_sequence() || value.is(Type::dict)) return value.items().size();
  if (value.is(Type::string)) return character_count(value.text());
  if (value.is_tensor() && value.tensor().dim() > 0) return value.tensor().size(0);
  if (value.is(Type::object)) {
    // A loader's length is its dataset's, and so on.
    const RecursionGuard guard;
    if (const std::optional<std::size_t> size = value.contents().object->length()) return *size;
  }
  throw ValueError("len: " + summary(value) + " has no length");
}

Value as_integer(const Value& value) {
  if (value.is_integer()) return value;
  if (!value.is_tensor() || value.tensor().is_floating_point() || value.tensor().numel() != 1) return {};
  return value.tensor().item();
}

void check_sequence_length(Int count) {
  constexpr std::int64_t longest = 1 << 24;
  if (count > longest) {
    throw ValueError(
        fmt::format("a sequence of {} items is longer than the limit of {}; use a tensor", count, longest));
  }
}

}  // namespace kiln::repl
