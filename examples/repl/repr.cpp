// Values as Python prints them.

#include <fmt/core.h>

#include <algorithm>

#include "classes.h"
#include "dicts.h"
#include "errors.h"
#include "operators.h"
#include "value.h"

namespace kiln::repl {
namespace {

std::string string_repr(const std::string& text) {
  const bool has_only_single = text.find('\'') != std::string::npos && text.find('"') == std::string::npos;
  const char quote = has_only_single ? '"' : '\'';
  std::string result(1, quote);
  for (const char c : text) {
    const auto escape = std::string_view("\n\r\t\\").find(c);
    if (escape != std::string_view::npos) {
      result += {'\\', "nrt\\"[escape]};
    } else if (c == quote) {
      result += {'\\', c};
    } else if (static_cast<unsigned char>(c) < ' ' || c == '\x7f') {
      result += fmt::format("\\x{:02x}", static_cast<int>(c));
    } else {
      result += c;
    }
  }
  return result + quote;
}

/// Of a value that holds no others.
std::string plain_repr(const Value& value) {
  switch (value.type()) {
    case Type::none:
      return "None";
    case Type::ellipsis:
      return "Ellipsis";
    case Type::integer:
      return fmt::format("{}", value.integer());
    case Type::boolean:
    case Type::real:
      return to_string(value.scalar());
    case Type::tensor:
      return (value.is_parameter() ? "Parameter containing:\n" : "") + to_string(value.tensor());
    case Type::dtype:
      return "torch." + std::string(to_string(value.dtype()));
    case Type::device:
      if (value.device().is_cpu()) return "device(type='cpu')";
      return fmt::format("device(type='cuda', index={})", value.device().index());
    case Type::memory_format:
      if (value.memory_format() == channels_last) return "torch.channels_last";
      return value.memory_format() == contiguous_format ? "torch.contiguous_format" : "torch.preserve_format";
    case Type::string:
      return string_repr(value.text());
    case Type::object:
      return value.contents().object->repr();
    default:
      if (is_class(value) || (value.text().starts_with("torch.") && names_class(value)))
        return "<class '" + value.text() + "'>";
      return "<" + type_name(value) + " " + value.text() + ">";
  }
}

/// Gives up at `limit` bytes: a few lists that hold each other twice have more text than fits in memory.
struct Printer {
  std::size_t limit;
  std::string text{};
  std::vector<const Contents*> open{};

  bool is_over_limit() const { return text.size() > limit; }

  void print(const Value& value) {
    const RecursionGuard guard;
    if (value.is(Type::list)) return print_items(value, "[", "]");
    if (value.is(Type::dict)) return print_items(value, "{", "}");
    if (value.is(Type::size)) return print_items(value, "torch.Size([", "])");
    if (value.is(Type::slice)) return print_items(value, "slice(", ")");
    if (!value.is(Type::tuple)) {
      text += plain_repr(value);
    } else if (value.contents().names.empty()) {
      print_items(value, "(", value.items().size() == 1 ? ",)" : ")");
    } else {
      print_items(value, value.text() + "(\n", ")", ",\n");
    }
  }

  void print_items(const Value& value, std::string_view opener, std::string_view closer,
                   std::string_view separator = ", ") {
    text += opener;
    const Contents& contents = value.contents();
    if (std::find(open.begin(), open.end(), &contents) != open.end()) {
      text.append("...") += closer.back();
      return;
    }
    open.push_back(&contents);
    for (std::size_t i = 0; i < contents.items.size() && !is_over_limit(); ++i) {
      if (i > 0) text += separator;
      if (value.is(Type::dict)) {
        print(key_at(contents, i));
        text += ": ";
      } else if (!contents.names.empty()) {
        text += contents.names[i] + "=";
      }
      print(contents.items[i]);
    }
    open.pop_back();
    text += closer;
  }
};

}  // namespace

std::string type_name(const Value& value) {
  // In the order of Type.
  constexpr const char* names[] = {"NoneType", "ellipsis", "bool",          "int",    "float",    "Tensor",
                                   "dtype",    "device",   "memory_format", "str",    "tuple",    "list",
                                   "Size",     "slice",    "dict",          "module", "function", "function"};
  if (value.is(Type::object)) return value.contents().object->type_name();
  return names[static_cast<int>(value.type())];
}

std::string repr(const Value& value) {
  Printer printer{std::size_t{1} << 28};
  printer.print(value);
  if (printer.is_over_limit()) throw ValueError("the " + type_name(value) + " is too large to print");
  return std::move(printer.text);
}

std::string str(const Value& value) {
  if (value.is(Type::string)) return value.text();
  return value.is(Type::device) ? to_string(value.device()) : repr(value);
}

std::string summary(const Value& value) {
  constexpr std::size_t longest = 60;
  if (value.is_tensor()) {
    const Tensor& tensor = value.tensor();
    return fmt::format("a tensor of {} with shape {}", to_string(tensor.dtype()), to_string(tensor.shape()));
  }
  if (value.lazy_range() && length(value) > longest) return "a range";
  Printer printer{longest};
  printer.print(value);
  const bool is_short = !printer.is_over_limit() && printer.text.find('\n') == std::string::npos;
  return is_short ? printer.text : "a " + type_name(value);
}

}  // namespace kiln::repl
