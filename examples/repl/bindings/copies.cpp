// What tutorials take from Python's `copy` and `collections`.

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
    for (const auto& [original, twin] : known_) {
      if (are_one(original, value)) return twin;
    }
    Value twin = is_container ? Value(value.type(), value.contents()) : copy_whole(value);
    known_.emplace_back(value, twin);
    if (is_container) {
      for (Value& item : twin.contents().items) item = copy(item);
    }
    return twin;
  }

 private:
  static bool are_one(const Value& a, const Value& b) {
    if (a.type() != b.type()) return false;
    if (a.is_tensor()) return a.tensor().is_same(b.tensor());
    return a.is(Type::object) ? a.contents().object == b.contents().object : a.shares_contents(b);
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

  std::vector<std::pair<Value, Value>> known_;
};

const Family copies{
    {"copy.deepcopy(x)", global, [](const Invocation& a) { return DeepCopier().copy(a.value("x")); }},
    // Every dict keeps its order.
    {"collections.OrderedDict()", global | attribute,
     [](const Invocation&) { return Value(Type::function, {.text = "dict"}); }},
};

}  // namespace
}  // namespace kiln::repl
