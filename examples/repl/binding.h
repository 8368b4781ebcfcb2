#pragma once

// The REPL offers every entry of kiln's table of operations. A file in bindings/ adds what needs Python's own
// values or the interpreter. It defines a Family, and is listed in meson.build:
//
//   const Family builtins{
//       {"len(obj)", global, [](const Invocation& a) { return length(a.value("obj")); }},
//   };
//
// Signatures and forms are those of kiln/table.h. The name "grad=" serves assignment to `grad`.

#include <functional>
#include <initializer_list>
#include <span>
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
/// The binding reads sequences through `Invocation::value` alone, so they are not converted for the table.
inline constexpr unsigned keeps_sequences = 1U << 17;

/// What an entry of the table sees of a value.
table::Value to_table(const Value& value);
/// A list becomes a tuple.
Value from_table(const table::Value& value);

/// A call's arguments both as Python's values and as the table's. It is a base so that it is made before the
/// `Args` that point into it.
struct InvocationValues {
  InvocationValues(std::vector<Value> given, unsigned forms);
  InvocationValues(const InvocationValues&) = delete;
  InvocationValues& operator=(const InvocationValues&) = delete;

  std::vector<Value> python;
  std::vector<table::Value> converted;
  std::vector<const table::Value*> addresses;
};

class Invocation : private InvocationValues, public table::Args {
 public:
  Invocation(Interpreter& interpreter, std::string_view name, std::span<const Parameter> parameters,
             std::vector<Value> values, unsigned forms = 0)
      : InvocationValues(std::move(values), forms),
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

/// A constructor's call, kept so that a copy of its object can be made.
struct SavedCall {
  explicit SavedCall(const Invocation& a);
  Invocation again() const;

  std::string_view name;
  std::span<const Parameter> parameters;
  /// By their parameters' names.
  Contents arguments;
};

/// An object that the table's entries take too.
class TableObject : public Object {
 public:
  virtual table::Value for_table() const = 0;
};

/// An object that also has the bindings named `BASE.attribute`, as a Linear has those of Module.
class Subclass : public Object {
 public:
  virtual std::string base_name() const = 0;
  bool derives_from(std::string_view path) const override { return path.ends_with("." + base_name()); }
};

/// Null unless the value is an object of this class.
template <class Kind>
const Kind* object_as(const Value& value) {
  return value.is(Type::object) ? dynamic_cast<const Kind*>(value.contents().object.get()) : nullptr;
}

/// An argument that must be an object of one class.
template <class Kind>
const Kind& object_argument(const Invocation& a, std::string_view name, std::string_view expected) {
  const Kind* object = object_as<Kind>(a.value(name));
  if (object == nullptr) a.refuse(name, expected);
  return *object;
}

/// The words of a text that spaces separate.
std::vector<std::string_view> words_of(std::string_view text);
/// Whether a value is what the parameter has when no argument is given.
bool is_default(const Parameter& parameter, const Value& value);
/// For PyTorch's arguments that kiln lacks: refuses any of these names that the signature has and that is not
/// at its default.
void require_defaults(const Invocation& a, std::string_view names);
/// A function, a lambda, or an object such as a layer.
bool is_callable(const Value& value);
const Value& callable_argument(const Invocation& a, std::string_view name);
/// One tensor, or anything that a loop gets tensors from.
std::vector<Tensor> tensors_in(std::string_view what, const Value& given);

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
  /// Runs a function that calls `add_binding`.
  explicit Family(void (*add_bindings)()) { add_bindings(); }
};

/// For bindings that are made from a table. A `#` in the signature makes three, with 1, 2 and 3 in its place.
void add_binding(const std::string& signature, unsigned forms,
                 const std::function<Value(const Invocation&)>& run);

}  // namespace kiln::repl
