// What tutorials take from Python's `copy` and `collections`.

#include <map>
#include <utility>
#include <vector>

#include "binding.h"

namespace kiln::repl {
namespace {

/// What is shared among the originals is shared among the copies, but each tensor gets memory of its own.
class DeepCopier {
 public:
  Value copy(const Value& value) {
    const RecursionGuard guard;
    const bool is_container = value.is_sequence() || value.is(Type::dict);
    if (!value.is_tensor() && !value.is(Type::object) && !is_container) return value;
    std::vector<std::pair<Value, Value>>& known = known_[address_of(value)];
    for (const auto& [original, twin] : known) {
      if (!value.is_tensor() || original.tensor().is_same(value.tensor())) return twin;
    }
    Value twin = is_container ? Value(value.type(), value.contents()) : copy_whole(value);
    known.emplace_back(value, twin);
    if (is_container) {
      for (Value& item : twin.contents().items) item = copy(item);
    }
    return twin;
  }

 private:
  /// Null for every tensor, which shows none.
  static const void* address_of(const Value& value) {
    if (value.is_tensor()) return nullptr;
    if (value.is(Type::object)) return value.contents().object.get();
    return &value.contents();
  }

  Value copy_whole(const Value& value) {
    if (value.is(Type::object)) {
      const auto twin =
          value.contents().object->rehearsal_copy([this](const Value& part) { return copy(part); });
      if (!twin) throw ValueError("deepcopy: a " + type_name(value) + " cannot be copied");
      return twin;
    }
    const Tensor& tensor = value.tensor();
    if (!tensor.is_leaf()) throw ValueError("deepcopy: the tensor is not a leaf; detach it first");
    const Tensor twin = tensor.detach().clone().requires_grad_(tensor.requires_grad());
    if (value.is_parameter()) return Value::parameter(twin);
    if (tensor.grad().defined()) twin.set_grad(tensor.grad().clone());
    return twin;
  }

  /// The originals are held, so that no address is used again.
  std::map<const void*, std::vector<std::pair<Value, Value>>> known_;
};

const Family copies{
    {"copy.deepcopy(x)", global, [](const Invocation& a) { return DeepCopier().copy(a.value("x")); }},
    // Every dict keeps its order.
    {"collections.OrderedDict()", global | attribute,
     [](const Invocation&) { return Value(Type::function, {.text = "dict"}); }},
};

}  // namespace
}  // namespace kiln::repl
