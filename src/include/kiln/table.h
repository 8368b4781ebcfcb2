#pragma once

// The table of operations: each under PyTorch's name and signature, for callers that have a name and not a
// function. Models, the REPL, the page of operations and the sweeping tests all read it.
//
//     kiln::Tensor y = kiln::table::call("sum", {{"input", x}, {"dim", 1}}).tensor();

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "kiln/table_value.h"

namespace kiln::table {

/// Where an entry appears, and what it does with memory. Combine them with `|`.
enum Form : unsigned {
  /// `torch.name(...)`. The name may have a submodule: "linalg.cross".
  function = 1U << 0,
  /// `tensor.name(...)`, whose receiver is the parameter called `input`.
  method = 1U << 1,
  /// `F.name(...)`.
  functional = 1U << 2,
  /// Also `name_`, for which `Args::in_place()` is true.
  in_place = 1U << 3,
  /// Read without parentheses.
  attribute = 1U << 4,
  /// `torch.ops.aten.name(...)`. A model's node takes a Python form only where no entry of its name has this.
  aten = 1U << 5,
  /// The result may share memory with the first argument.
  viewing = 1U << 6,
};

struct Parameter {
  std::string name;
  /// Empty, or what an argument must be for the entry to be chosen among those of one name: "Tensor", "int",
  /// "bool", "number", "str", "dtype" or "sequence".
  std::string annotation{};
  std::optional<Value> default_value{};
  bool keyword_only = false;
  /// `*size`, which takes `f(2, 3)`, `f((2, 3))` and `f(size=(2, 3))`.
  bool variadic = false;

  KILN_API bool accepts(const Value& value) const;
};

/// The parameters of a signature as Python writes it: "amax(input, dim=(), *, keepdim: bool=False)".
KILN_API std::vector<Parameter> parse_signature(std::string_view signature);

/// A call's arguments, by the names in the signature. A conversion that fails names the operation, the
/// parameter and the value received. The `optional_` forms take None.
class KILN_API Args {
 public:
  /// One value for each parameter. Nothing is copied.
  Args(std::string_view name, std::span<const Parameter> parameters, const Value* const* values)
      : name_(name), parameters_(parameters), values_(values) {}
  virtual ~Args() = default;

  /// As called, without its module: "add_".
  std::string_view name() const { return name_; }
  /// Whether the name ends in `_`, or an `inplace` argument is True.
  bool in_place() const;
  std::span<const Parameter> parameters() const { return parameters_; }

  const Value& value(std::string_view name) const { return *values_[position(name)]; }
  /// Whether the signature has this parameter, and its argument is not None.
  bool has(std::string_view name) const;
  const Tensor& input() const { return tensor("input"); }
  const Tensor& tensor(std::string_view name) const;
  /// Undefined for None.
  Tensor optional_tensor(std::string_view name) const;
  /// From a list, or from one tensor. None, alone or in a list, is undefined only if `allow_none`.
  std::vector<Tensor> tensors(std::string_view name, bool allow_none = false) const;
  /// A tensor or a number.
  Operand operand(std::string_view name) const;
  Operand optional_operand(std::string_view name) const;
  // A 0-dim tensor serves wherever a number does.
  Scalar scalar(std::string_view name) const;
  std::optional<Scalar> optional_scalar(std::string_view name) const;
  double real(std::string_view name) const;
  std::optional<double> optional_real(std::string_view name) const;
  /// From one number or a list of them; empty for None.
  std::vector<double> reals(std::string_view name) const;
  std::int64_t integer(std::string_view name) const;
  std::optional<std::int64_t> optional_integer(std::string_view name) const;
  // From one integer or a list of them.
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
  GeneratorOptions generator_options() const;
  /// From those of `dtype`, `device`, `requires_grad`, `pin_memory`, `memory_format` and `generator` that the
  /// signature has.
  TensorOptions tensor_options() const;

  /// Throws "operation: name must be `expected`, got ...".
  [[noreturn]] void refuse(std::string_view name, std::string_view expected) const;

 protected:
  std::size_t position(std::string_view name) const;
  /// An argument as an error shows it.
  virtual std::string describe(std::size_t position) const { return to_string(*values_[position]); }

 private:
  const Value& typed(std::string_view name, Kind kind, std::string_view expected) const;
  /// The items of a list, or the one value.
  std::span<const Value> items(std::string_view name) const;
  std::int64_t integer_item(std::string_view name, const Value& item) const;

  std::string_view name_;
  std::span<const Parameter> parameters_;
  const Value* const* values_;
};

struct Entry {
  /// `Body` is a lambda without captures. It returns anything that converts to a Value.
  template <class Body>
  constexpr Entry(std::string_view text, unsigned where, Body /*body*/, std::string_view arguments = {})
      : signature(text),
        forms(where),
        run([](const Args& args) -> Value { return Body{}(args); }),
        sample(arguments) {}

  constexpr std::string_view name() const { return signature.substr(0, signature.find('(')); }

  std::string_view signature;
  unsigned forms;
  Value (*run)(const Args&);
  /// Arguments that the entry accepts, for the tests: "dim=1, index=index4[n], source=float[3,n]". The
  /// architecture page has the notation.
  std::string_view sample;
};

struct Family {
  std::string_view name;
  std::span<const Entry> entries;
};

/// The whole table. Of several entries with one name and form, the first that fits the arguments is meant.
KILN_API std::span<const Family> families();

struct Keyword {
  std::string_view name;
  Value value;
};

/// Runs the first entry of that name which takes these arguments. A name that ends in `_` works in place.
KILN_API Value call(std::string_view name, List<Keyword> arguments);

}  // namespace kiln::table
