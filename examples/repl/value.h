#pragma once

// The values of the REPL's subset of Python.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "kiln/tensor.h"

namespace kiln::repl {

class Interpreter;
class Invocation;
class Object;
struct Arguments;
struct Contents;
struct Node;

/// Python's integers have no bound. These are wide enough for `2**63 - 1` and `2**64`, and overflow is an
/// error.
using Int = __int128;

enum class Type : std::uint8_t {
  none,
  ellipsis,
  boolean,
  integer,
  real,
  tensor,
  dtype,
  device,
  memory_format,
  // These have Contents.
  string,
  tuple,
  list,
  size,
  slice,
  dict,
  module,
  function,
  lambda,
  object
};

/// The integers `start`, `start + step`...
struct Range {
  Int start;
  Int step;
  Int count;

  static Range between(Int start, Int stop, Int step) {
    const Int count = (stop - start + step + (step > 0 ? -1 : 1)) / step;
    return {start, step, count > 0 ? count : 0};
  }
  Int operator[](Int position) const { return start + position * step; }
  bool contains(Int item) const {
    return (item - start) % step == 0 && (item - start) / step >= 0 && (item - start) / step < count;
  }
};

/// Copies share their contents, as Python's names do. Whatever the C++ API returns converts to one.
class Value {
 public:
  /// None.
  Value();
  Value(const Value& other);
  Value(Value&& other) noexcept;
  Value& operator=(Value other) noexcept;
  ~Value();

  template <Arithmetic T>
  Value(T number) : Value(Scalar(number)) {}
  Value(Scalar number);
  /// None if the tensor is undefined.
  Value(Tensor tensor);
  Value(DType dtype);
  Value(Device device);
  Value(MemoryFormat format);
  Value(std::string text);
  /// A tuple.
  Value(const std::vector<Tensor>& tensors);
  /// A tuple whose items are also `.values` and `.indices`.
  Value(const ValuesIndices& pair);
  Value(const NestedList& nested);
  Value(std::shared_ptr<const Object> object);
  Value(Type type, Contents contents);

  /// A tensor that is also an `nn.Parameter`; None if it is undefined.
  static Value parameter(Tensor tensor) {
    Value value(std::move(tensor));
    value.integer_ = value.is_tensor() ? 1 : 0;
    return value;
  }
  static Value ellipsis();
  static Value from_int(Int number);
  /// A tuple, a list, a `torch.Size` or a slice.
  static Value sequence(Type type, std::vector<Value> items);
  static Value sequence(Type type, const Dims& dims);
  /// A list whose items are made only when something asks for its contents.
  static Value range(Range range);
  static Value dict(std::vector<std::string> keys, std::vector<Value> values);

  Type type() const { return type_; }
  bool is(Type type) const { return type_ == type; }
  bool is_none() const { return is(Type::none); }
  bool is_tensor() const { return is(Type::tensor); }
  bool is_parameter() const { return is_tensor() && integer_ != 0; }
  /// A bool counts, as in Python.
  bool is_integer() const { return is(Type::integer) || is(Type::boolean); }
  bool is_number() const { return is_integer() || is(Type::real); }
  bool is_sequence() const { return is(Type::tuple) || is(Type::list) || is(Type::size); }
  bool has_contents() const { return contents_ != nullptr; }
  bool shares_contents(const Value& other) const { return contents_ == other.contents_; }
  /// Of a range whose items have not been made.
  std::optional<Range> lazy_range() const;
  /// A tensor, or an object that stands for one.
  bool acts_as_tensor() const;

  // Each of these requires the matching type.
  Int integer() const { return integer_; }
  /// Of any number.
  double real() const { return is(Type::real) ? real_ : static_cast<double>(integer_); }
  /// Of any number; throws for an integer beyond int64.
  Scalar scalar() const;
  const Tensor& tensor() const { return tensor_; }
  DType dtype() const { return static_cast<DType>(integer_); }
  Device device() const;
  MemoryFormat memory_format() const { return static_cast<MemoryFormat>(integer_); }
  Contents& contents() const;
  const std::string& text() const;
  const std::vector<Value>& items() const;

 private:
  Type type_ = Type::none;
  double real_ = 0;
  Int integer_ = 0;
  Tensor tensor_;
  std::shared_ptr<Contents> contents_;
};

struct Contents {
  /// A string's characters, or the full name of a module, a function or a named tuple; or "range".
  std::string text{};
  /// The items of a sequence, a slice or a dict; a lambda's scope; a method's receiver.
  std::vector<Value> items{};
  /// One for each item, in a dict and a named tuple. Only `erase` may take one away or change it.
  std::vector<std::string> names{};
  /// A lambda's syntax.
  std::shared_ptr<const Node> code{};
  std::shared_ptr<const Object> object{};
  /// A dict's keys at their positions, if some are not strings; see dicts.h.
  std::vector<Value> keys{};
  /// Of the names in a long dict, as far as `find` has seen them.
  std::unordered_map<std::string, std::size_t> positions{};
  /// The items are a range's start, step and count.
  bool is_lazy = false;

  /// The item of this name, or null.
  Value* find(std::string_view name);
  /// Replaces the item of this name, or adds one.
  void set(const std::string& name, const Value& item);
  /// Removes an item, with its name and its key.
  void erase(std::size_t position);
};

/// Gives the next item at each call, and nothing at the end.
using Iterator = std::function<std::optional<Value>()>;

/// What a `with` statement holds while its block runs.
struct Entered {
  /// Destroyed however the block ends, so a C++ guard serves: `{std::make_shared<NoGradGuard>()}`.
  std::shared_ptr<void> guard;
  /// For `as NAME`.
  Value value{};
};

/// A value that a family of bindings defines for itself. Its attributes are the bindings named
/// `TYPE.attribute`.
class Object {
 public:
  virtual ~Object() = default;
  virtual std::string type_name() const = 0;
  /// As `type` prints it: "torch.nn.modules.linear.Linear". By default `type_name()`.
  virtual std::string class_name() const { return type_name(); }
  /// For `isinstance`, whose second argument is a function with a full name such as "torch.nn.Module". An
  /// object is always an instance of a function whose last name is that of `class_name()`.
  virtual bool derives_from(std::string_view /*function*/) const { return false; }
  virtual std::string repr() const { return "<" + type_name() + ">"; }
  virtual bool is_callable() const { return false; }
  /// Refuses, unless overridden along with `is_callable`.
  virtual Value call(Interpreter& interpreter, const Arguments& arguments) const;
  /// Throws for an object that only keeps the place of a missing value in a dict.
  virtual void check_usable() const {}

  /// An attribute that no binding could name, such as a layer's `weight`. It is tried before the bindings.
  virtual std::optional<Value> attribute(Interpreter& /*interpreter*/, std::string_view /*name*/) const {
    return {};
  }
  /// False leaves the assignment to the binding `TYPE.name=`.
  virtual bool set_attribute(Interpreter& /*interpreter*/, std::string_view /*name*/,
                             const Value& /*value*/) const {
    return false;
  }
  /// Those of `attribute`, for completion.
  virtual std::vector<std::string> attribute_names() const { return {}; }

  // For `len`, `[]`, `for` and `in`, and `with`. Each refuses, unless overridden.
  virtual std::optional<std::size_t> length() const { return {}; }
  virtual Value get_item(const Value& index) const;
  virtual void set_item(const Value& index, const Value& item) const;
  /// By default `get_item` of 0, 1... up to `length()`. The object outlives the iterator.
  virtual Iterator iterator() const;
  virtual Entered enter(Interpreter& interpreter) const;

  /// An object for a command such as `:time` to change in place of this one, or null to share this one.
  /// `copy` gives the command's own version of a tensor or any other value, the same one each time.
  virtual std::shared_ptr<const Object> rehearsal_copy(
      const std::function<Value(const Value&)>& /*copy*/) const {
    return nullptr;
  }

  /// An object that stands for a tensor has a tensor's methods and operators, and every function given one
  /// goes to `intercept` instead of its binding.
  virtual bool stands_for_tensor() const { return false; }
  virtual Value intercept(const Invocation& call) const;
};

/// Python's name for the type: "int", "Tensor".
std::string type_name(const Value& value);
std::string repr(const Value& value);
/// What `print` shows: as `repr`, but strings and devices are bare.
std::string str(const Value& value);
/// For error messages: a short `repr`, or a tensor's dtype and shape.
std::string summary(const Value& value);

}  // namespace kiln::repl
