#pragma once

// The REPL offers every entry of kiln's table of operations. A file in bindings/ adds what needs Python's own
// values or the interpreter. It defines a Family, and is listed in meson.build:
//
//   const Family builtins{
//       {"len(obj)", global, [](const Invocation& a) { return length(a.value("obj")); }},
//   };
//
// Signatures and forms are those of kiln/table.h. The name "grad=" serves assignment to `grad`.

#include <initializer_list>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "errors.h"
#include "kiln/io.h"
#include "kiln/table.h"
#include "value.h"

namespace kiln::repl {

using table::attribute;
using table::function;
using table::functional;
using table::method;
using table::Parameter;

/// The form for exactly the name written: "len", "math.sqrt", or "dict.keys" for a method of that type.
inline constexpr unsigned global = 1U << 16;

/// What an entry of the table sees of a value.
table::Value to_table(const Value& value);
/// A list becomes a tuple.
Value from_table(const table::Value& value);

/// A call's arguments both as Python's values and as the table's. It is a base so that it is made before the
/// `Args` that point into it.
struct InvocationValues {
  explicit InvocationValues(std::vector<Value> given);
  InvocationValues(const InvocationValues&) = delete;
  InvocationValues& operator=(const InvocationValues&) = delete;

  std::vector<Value> python;
  std::vector<table::Value> converted;
  std::vector<const table::Value*> addresses;
};

class Invocation : private InvocationValues, public table::Args {
 public:
  Invocation(Interpreter& interpreter, std::string_view name, const std::vector<Parameter>& parameters,
             std::vector<Value> values)
      : InvocationValues(std::move(values)),
        Args(name, parameters, addresses.data()),
        interpreter_(&interpreter) {}

  Interpreter& interpreter() const { return *interpreter_; }
  /// One for each parameter.
  const std::vector<Value>& values() const { return python; }
  const Value& value(std::string_view name) const { return python[position(name)]; }

 private:
  std::string describe(std::size_t at) const override { return summary(python[at]); }

  Interpreter* interpreter_;
};

/// An argument that must be an object of one class.
template <class Kind>
const Kind& object_argument(const Invocation& a, std::string_view name, std::string_view expected) {
  const Value& given = a.value(name);
  const auto* object =
      given.is(Type::object) ? dynamic_cast<const Kind*>(given.contents().object.get()) : nullptr;
  if (object == nullptr) a.refuse(name, expected);
  return *object;
}

/// The items of a dict whose values must all be of one type.
std::vector<std::pair<std::string, Value>> dict_argument(const Invocation& a, std::string_view name,
                                                         Type type, std::string_view expected);
NamedTensors named_tensors_argument(const Invocation& a, std::string_view name, std::string_view expected);
Value dict_of(const NamedTensors& tensors);

struct Binding {
  /// `Body` is a lambda without captures. It returns nothing, or anything that converts to a Value.
  template <class Body>
  constexpr Binding(std::string_view text, unsigned where, Body /*body*/)
      : signature(text), forms(where), run(&run_body<Body>) {}

  std::string_view signature;
  unsigned forms;
  Value (*run)(const Invocation&);

 private:
  template <class Body>
  static Value run_body(const Invocation& call) {
    if constexpr (std::is_void_v<decltype(Body{}(call))>) {
      Body{}(call);
      return {};
    } else {
      return Body{}(call);
    }
  }
};

/// Defining one at namespace scope adds its bindings to the REPL.
struct Family {
  Family(std::initializer_list<Binding> bindings);
};

}  // namespace kiln::repl
