// Values as Python prints them.

#include <fmt/core.h>

#include "errors.h"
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

std::string items_repr(const Value& value, std::string_view separator = ", ") {
  const Contents& contents = value.contents();
  std::string result;
  for (std::size_t i = 0; i < contents.items.size(); ++i) {
    if (i > 0) result += separator;
    if (value.is(Type::dict)) {
      result += string_repr(contents.names[i]) + ": ";
    } else if (!contents.names.empty()) {
      result += contents.names[i] + "=";
    }
    result += repr(contents.items[i]);
  }
  return result;
}

std::string tuple_repr(const Value& tuple) {
  if (!tuple.contents().names.empty()) return tuple.text() + "(\n" + items_repr(tuple, ",\n") + ")";
  return "(" + items_repr(tuple) + (tuple.items().size() == 1 ? ",)" : ")");
}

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
  const RecursionGuard guard;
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
    case Type::tuple:
      return tuple_repr(value);
    case Type::list:
      return "[" + items_repr(value) + "]";
    case Type::size:
      return "torch.Size([" + items_repr(value) + "])";
    case Type::slice:
      return "slice(" + items_repr(value) + ")";
    case Type::dict:
      return "{" + items_repr(value) + "}";
    case Type::module:
    case Type::function:
    case Type::lambda:
      return "<" + type_name(value) + " " + value.text() + ">";
    case Type::object:
      break;
  }
  return value.contents().object->repr();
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
  const bool is_long = value.has_contents() && value.items().size() > longest;
  std::string text = is_long ? "" : repr(value);
  if (is_long || text.size() > longest || text.find('\n') != std::string::npos)
    return "a " + type_name(value);
  return text;
}

}  // namespace kiln::repl
