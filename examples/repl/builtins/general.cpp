// Printing, types and attributes, and the clock.

#include <chrono>
#include <string>

#include "attributes.h"
#include "builtins/builtin.h"
#include "classes.h"
#include "format.h"
#include "interpreter.h"
#include "operators.h"

namespace kiln::repl {
namespace {

void print_values(const Invocation& a) {
  const std::string_view separator = a.optional_text("sep").value_or(" ");
  const std::vector<Value>& values = a.value("values").items();
  std::string text;
  for (std::size_t i = 0; i < values.size(); ++i) text.append(i > 0 ? separator : "").append(str(values[i]));
  a.interpreter().write(text.append(a.optional_text("end").value_or("\n")));
}

std::optional<Value> attribute_if_any(const Invocation& a) {
  try {
    return read_attribute(a.interpreter(), a.value("obj"), a.text("name"));
  } catch (const NameError&) {
    return {};
  }
}

Value attribute_or_default(const Invocation& a) {
  if (const std::optional<Value> otherwise = optional_argument(a, "default"))
    return attribute_if_any(a).value_or(*otherwise);
  return read_attribute(a.interpreter(), a.value("obj"), a.text("name"));
}

template <class Clock>
double clock_seconds() {
  return std::chrono::duration<double>(Clock::now().time_since_epoch()).count();
}

const Family general{
    {"print(*values=(), sep=' ', end='\n', flush=False)", builtin,
     [](const Invocation& a) { print_values(a); }},
    {"str(object='')", builtin, [](const Invocation& a) { return str(a.value("object")); }},
    {"repr(obj)", builtin, [](const Invocation& a) { return repr(a.value("obj")); }},
    {"format(value, format_spec='')", builtin,
     [](const Invocation& a) { return format_value(a.value("value"), a.text("format_spec")); }},
    {"bool(x=False)", builtin, [](const Invocation& a) { return is_true(a.value("x")); }},
    {"type(object)", builtin, [](const Invocation& a) { return class_of(a.value("object")); }},
    {"isinstance(obj, class_or_tuple)", builtin,
     [](const Invocation& a) { return is_instance(a.value("obj"), a.value("class_or_tuple")); }},
    {"dtype()", function,
     [](const Invocation&) { throw ValueError("dtype: use one that exists, such as torch.float32"); }},
    {"hasattr(obj, name)", builtin, [](const Invocation& a) { return attribute_if_any(a).has_value(); }},
    {"getattr(obj, name, *default=())", builtin, [](const Invocation& a) { return attribute_or_default(a); }},
    {"setattr(obj, name, value)", builtin,
     [](const Invocation& a) {
       write_attribute(a.interpreter(), a.value("obj"), a.text("name"), a.value("value"));
     }},
    {"callable(obj)", builtin, [](const Invocation& a) { return is_callable(a.value("obj")); }},
    {"slice(stop)", builtin,
     [](const Invocation& a) {
       return Value::sequence(Type::slice, {Value(), a.value("stop"), Value()});
     }},
    {"slice(start, stop, step=None)", builtin,
     [](const Invocation& a) { return Value::sequence(Type::slice, a.values()); }},
    {"Ellipsis()", builtin | attribute, [](const Invocation&) { return Value::ellipsis(); }},
    {"__name__()", builtin | attribute, [](const Invocation&) { return std::string("__main__"); }},
    {"exit()", builtin, [](const Invocation&) { throw Exit(); }},
    {"quit()", builtin, [](const Invocation&) { throw Exit(); }},
    {"time.time()", builtin, [](const Invocation&) { return clock_seconds<std::chrono::system_clock>(); }},
    {"time.perf_counter()", builtin,
     [](const Invocation&) { return clock_seconds<std::chrono::steady_clock>(); }},
};

}  // namespace
}  // namespace kiln::repl
