#include "classes.h"

#include <algorithm>
#include <string>

#include "bindings/tensor_types.h"
#include "errors.h"
#include "text.h"

namespace kiln::repl {
namespace {

std::string full_class_name(const Value& value) {
  if (value.is(Type::object)) return value.contents().object->class_name();
  if (value.is_parameter()) return "torch.nn.parameter.Parameter";
  if (value.is(Type::list) && !value.text().empty()) return value.text();
  if (value.is(Type::tuple) && value.text().starts_with("torch.")) return value.text();
  if (value.is(Type::function) && names_class(value)) return "type";
  constexpr Type of_torch[] = {Type::tensor, Type::dtype, Type::device, Type::memory_format, Type::size};
  return (std::count(std::begin(of_torch), std::end(of_torch), value.type()) > 0 ? "torch." : "") +
         type_name(value);
}

}  // namespace

Value class_of(const Value& value) {
  return {Type::function, {.text = full_class_name(value), .names = {"class"}}};
}

bool is_class(const Value& value) { return value.is(Type::function) && !value.contents().names.empty(); }

bool names_class(const Value& value) {
  if (!value.is(Type::function) && !value.is(Type::module)) return false;
  constexpr std::string_view lower_case[] = {"bool", "int",   "float", "str",  "tuple",        "list",
                                             "dict", "range", "slice", "type", "torch.device", "torch.dtype"};
  const char initial = last_name(value.text())[0];
  return is_class(value) || initial != to_lower(initial) ||
         std::count(std::begin(lower_case), std::end(lower_case), value.text()) > 0;
}

bool is_instance(const Value& value, const Value& classes) {
  const RecursionGuard guard;
  if (classes.is(Type::tuple)) {
    return std::any_of(classes.items().begin(), classes.items().end(),
                       [&](const Value& each) { return is_instance(value, each); });
  }
  if (!names_class(classes))
    throw ValueError("isinstance: expected a class or a tuple of classes, got " + summary(classes));
  const std::string& path = classes.text();
  if (last_name(full_class_name(value)) == last_name(path)) return true;
  if (value.is(Type::object)) return value.contents().object->derives_from(path);
  if (value.is_tensor()) return path == "torch.Tensor" || has_tensor_type(value.tensor(), path);
  return (path == "int" && value.is_integer()) ||
         (path == "tuple" && value.is_sequence() && !value.is(Type::list));
}

}  // namespace kiln::repl
