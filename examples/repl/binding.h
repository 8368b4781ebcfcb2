#pragma once

// What a file in bindings/ needs to offer functions to the REPL. It defines a Family, and is listed in
// meson.build:
//
//   const Family reductions{
//       {"amax(input, dim=(), keepdim=False)", function | method,
//        [](const Invocation& a) { return a.input().amax(a.dims("dim"), a.flag("keepdim")); }},
//   };
//
// A signature is Python's. `*size` takes `f(2, 3)`, `f((2, 3))` and `f(size=(2, 3))`, and what follows it or
// a bare `*` is keyword-only. A method's receiver is the parameter called `input`. Of several bindings with
// one name the first that fits is used; an annotation (`Tensor`, `int`, `bool`, `number`, `str`, `dtype` or
// `sequence`) narrows what fits.

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "errors.h"
#include "value.h"

namespace kiln::repl {

/// Where a binding appears. Combine them with `|`.
enum Form : unsigned {
  /// `torch.name(...)`. The name may have a submodule: "autograd.grad".
  function = 1U << 0,
  /// `tensor.name(...)`. The name "grad=" serves assignment to `grad`.
  method = 1U << 1,
  /// `F.name(...)`.
  functional = 1U << 2,
  /// Also `name_`, for which `Invocation::in_place()` is true.
  in_place = 1U << 3,
  /// Under exactly the name written: "len", "math.sqrt", or "dict.keys" for a method of that type.
  global = 1U << 4,
  /// Read without parentheses.
  attribute = 1U << 5,
};

struct Parameter {
  std::string name;
  std::string annotation{};
  std::optional<Value> default_value{};
  bool keyword_only = false;
  bool variadic = false;
};

/// A call's arguments, by the names in the signature. A conversion that fails names the operation, the
/// parameter and the value received. The `optional_` forms take None.
class Invocation {
 public:
  Invocation(Interpreter& interpreter, std::string_view name, const std::vector<Parameter>& parameters,
             std::vector<Value> values);

  Interpreter& interpreter() const { return *interpreter_; }
  /// As called, without its module: "add_".
  std::string_view name() const { return name_; }
  /// Whether the name ends in `_`, or an `inplace` argument is True.
  bool in_place() const;
  const std::vector<Parameter>& parameters() const { return *parameters_; }
  /// One for each parameter.
  const std::vector<Value>& values() const { return values_; }

  const Value& value(std::string_view name) const;
  /// Whether the signature has this parameter, and its argument is not None.
  bool has(std::string_view name) const;
  const Tensor& input() const { return tensor("input"); }
  const Tensor& tensor(std::string_view name) const;
  /// Undefined for None.
  Tensor optional_tensor(std::string_view name) const;
  /// From a sequence, or from one tensor. None, alone or in a sequence, is undefined only if `allow_none`.
  std::vector<Tensor> tensors(std::string_view name, bool allow_none = false) const;
  /// A tensor or a number.
  Operand operand(std::string_view name) const;
  Operand optional_operand(std::string_view name) const;
  // A 0-dim tensor serves wherever a number does.
  Scalar scalar(std::string_view name) const;
  std::optional<Scalar> optional_scalar(std::string_view name) const;
  double real(std::string_view name) const;
  std::optional<double> optional_real(std::string_view name) const;
  std::int64_t integer(std::string_view name) const;
  std::optional<std::int64_t> optional_integer(std::string_view name) const;
  /// From one integer or a sequence of them.
  std::vector<std::int64_t> integers(std::string_view name) const;
  Dims dims(std::string_view name) const;
  /// Empty for None.
  Dims optional_dims(std::string_view name) const;
  bool flag(std::string_view name) const;
  const std::string& text(std::string_view name) const;
  std::optional<std::string_view> optional_text(std::string_view name) const;
  DType dtype(std::string_view name = "dtype") const;
  std::optional<DType> optional_dtype(std::string_view name = "dtype") const;
  /// From a device, its name, or a GPU's index.
  std::optional<Device> optional_device(std::string_view name = "device") const;
  std::optional<MemoryFormat> optional_memory_format() const;
  /// From those of `dtype`, `device`, `requires_grad`, `pin_memory` and `memory_format` that the signature
  /// has.
  TensorOptions tensor_options() const;

  /// Throws "operation: name must be `expected`, got ...".
  [[noreturn]] void refuse(std::string_view name, std::string_view expected) const;

 private:
  const Value* find(std::string_view name) const;
  const Value& typed(std::string_view name, Type type, std::string_view expected) const;

  Interpreter* interpreter_;
  std::string_view name_;
  const std::vector<Parameter>* parameters_;
  std::vector<Value> values_;
};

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
