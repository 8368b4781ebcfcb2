#include "attributes.h"

#include <optional>
#include <string>

#include "classes.h"
#include "library.h"

namespace kiln::repl {

Value read_attribute(Interpreter& interpreter, const Value& object, std::string_view name) {
  if (name == "__class__") return class_of(object);
  if (name == "__name__" && object.is(Type::function)) return std::string(last_name(object.text()));
  if (object.is(Type::object)) {
    if (std::optional<Value> own = object.contents().object->attribute(interpreter, name)) return *own;
  }
  return get_attribute(interpreter, object, name);
}

void write_attribute(Interpreter& interpreter, const Value& object, std::string_view name,
                     const Value& value) {
  if (object.is(Type::object) && object.contents().object->set_attribute(interpreter, name, value)) return;
  set_attribute(interpreter, object, name, value);
}

}  // namespace kiln::repl
