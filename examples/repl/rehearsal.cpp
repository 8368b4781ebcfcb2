#include "rehearsal.h"

#include <map>
#include <set>
#include <utility>

#include "errors.h"
#include "kiln/autograd.h"

namespace kiln::repl {
namespace {

Tensor whole_storage(const Tensor& tensor) { return tensor.as_strided({tensor.storage_numel()}, {1}, 0); }

/// Copies the variables that some code can reach. Whatever is shared among them is shared among the copies.
class Copier {
 public:
  Copier(Contents& from, Interpreter& to) : from_(from), to_(to) {}

  void copy_variables_of(const Node& code) {
    const RecursionGuard guard;
    if (code.kind == Node::Kind::name) copy_variable(code.text);
    for (const NodePtr& child : code.children) copy_variables_of(*child);
  }

 private:
  void copy_variable(const std::string& name) {
    const Value* original = from_.find(name);
    if (original == nullptr || !copied_names_.insert(name).second) return;
    const Value copy = copy_value(*original);
    to_.variables().names.push_back(name);
    to_.variables().items.push_back(copy);
  }

  Value copy_value(const Value& value) {
    const RecursionGuard guard;
    if (value.is_parameter()) return Value::parameter(copy_tensor(value.tensor()));
    if (value.is_tensor()) return copy_tensor(value.tensor());
    if (!value.has_contents() || value.is(Type::string)) return value;
    if (const std::optional<Range> range = value.lazy_range()) return copy_range(value, *range);
    if (value.is(Type::object)) return copy_object(value);
    if (const auto known = containers_.find(&value.contents()); known != containers_.end())
      return known->second.second;
    Value copy(value.type(), value.contents());
    // The original is held, since an object may pass a temporary one, whose address would be used again.
    containers_.emplace(&value.contents(), std::pair(value, copy));
    for (Value& item : copy.contents().items) item = copy_value(item);
    if (value.is(Type::lambda)) copy_variables_of(*value.contents().code);
    return copy;
  }

  Value copy_range(const Value& value, Range range) {
    for (const auto& [original, copy] : ranges_) {
      if (original.shares_contents(value)) return copy;
    }
    return ranges_.emplace_back(value, Value::range(range)).second;
  }

  Value copy_object(const Value& value) {
    for (const auto& [original, copy] : objects_) {
      if (original.contents().object == value.contents().object) return copy;
    }
    const std::shared_ptr<const Object> copy =
        value.contents().object->rehearsal_copy([this](const Value& part) { return copy_value(part); });
    return objects_.emplace_back(value, copy ? Value(copy) : value).second;
  }

  Tensor copy_tensor(const Tensor& tensor) {
    for (const auto& [original, copy] : tensors_) {
      if (original.is_same(tensor)) return copy;
    }
    to_.note_device(tensor.device());
    const std::int64_t byte_count = tensor.storage_numel() * tensor.element_size();
    const Tensor storage = copy_storage(tensor).narrow(0, 0, byte_count).view(tensor.dtype()).detach();
    // The real graph must not be freed or added to, so an intermediate result gets a history of its own.
    if (!tensor.is_leaf()) storage.copy_(storage.clone().requires_grad_());
    Tensor copy = storage.as_strided(tensor.shape(), tensor.stride(), tensor.storage_offset());
    if (tensor.is_leaf() && tensor.requires_grad()) copy = copy.detach().requires_grad_();
    tensors_.emplace_back(tensor, copy);
    if (tensor.is_leaf() && tensor.grad().defined()) copy.set_grad(copy_tensor(tensor.grad()));
    return copy;
  }

  /// As bytes, because views of one storage may differ in dtype.
  Tensor copy_storage(const Tensor& tensor) {
    for (const auto& [original, bytes] : storages_) {
      if (original.is_alias_of(tensor)) return bytes;
    }
    storages_.emplace_back(tensor, whole_storage(whole_storage(tensor.detach()).view(uint8)).clone());
    return storages_.back().second;
  }

  Contents& from_;
  Interpreter& to_;
  std::set<std::string> copied_names_;
  std::map<const Contents*, std::pair<Value, Value>> containers_;
  std::vector<std::pair<Value, Value>> ranges_;
  std::vector<std::pair<Value, Value>> objects_;
  std::vector<std::pair<Tensor, Tensor>> tensors_;
  std::vector<std::pair<Tensor, Tensor>> storages_;
};

}  // namespace

Rehearsal::Rehearsal(Interpreter& original, std::vector<NodePtr> statements)
    : statements_(std::move(statements)),
      interpreter_([](std::string_view /*printed*/) {}, false),
      random_state_(get_rng_state()),
      grad_enabled_(is_grad_enabled()),
      default_device_(default_device()) {
  const GradModeGuard recording(true);
  interpreter_.variables() = {};
  Copier copier(original.variables(), interpreter_);
  for (const NodePtr& statement : statements_) copier.copy_variables_of(*statement);
  wait();
}

Rehearsal::~Rehearsal() {
  set_rng_state(random_state_);
  set_grad_enabled(grad_enabled_);
  set_default_device(default_device_);
  interpreter_.recover();
}

Value Rehearsal::run() {
  if (take_interrupt()) throw Interrupted();
  Value result;
  const Echo echo{[&result](const Value& value) { result = value; }};
  for (const NodePtr& statement : statements_) {
    result = {};
    interpreter_.execute(statement, echo);
  }
  return result;
}

}  // namespace kiln::repl
