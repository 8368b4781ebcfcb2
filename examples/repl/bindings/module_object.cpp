#include "module_object.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "hooks.h"
#include "interpreter.h"
#include "kiln/creation.h"
#include "library.h"
#include "operators.h"

namespace kiln::repl {
namespace {

std::optional<nn::TensorSlot> find_slot(nn::Module& module, std::string_view name) {
  for (const nn::TensorSlot& slot : module.slots()) {
    if (slot.name == name) return slot;
  }
  return {};
}

/// It keeps its parent alive.
std::shared_ptr<nn::Module> native_child(const std::shared_ptr<nn::Module>& parent, std::size_t position) {
  return {parent, parent->named_children()[position].second};
}

std::string indented(std::string text) {
  for (auto at = text.find('\n'); at != std::string::npos; at = text.find('\n', at + 1))
    text.insert(at + 1, "  ");
  return text;
}

}  // namespace

ModuleObject::ModuleObject(std::shared_ptr<nn::Module> module, Make make)
    : native_(std::move(module)), make_(std::move(make)), name_(to_string(*native_)), is_native_(true) {
  name_.erase(name_.find('('));
  for (const auto& named : native_->named_children()) {
    const std::size_t position = owned_children_++;
    Make make_child;
    if (make_) make_child = [make_parent = make_, position] { return native_child(make_parent(), position); };
    const auto child = std::make_shared<ModuleObject>(native_child(native_, position), make_child);
    child->is_part_ = true;
    children_.set(named.first, Value(child));
  }
}

ModuleObject::ModuleObject(std::string name, Describe describe)
    : native_(std::make_shared<nn::Module>()), name_(std::move(name)), describe_(std::move(describe)) {}

std::string ModuleObject::repr() const {
  const std::string extra = describe_ ? describe_(*this) : native_->extra_repr();
  if (children_.items.empty() && extra.find('\n') == std::string::npos)
    return fmt::format("{}({})", name_, extra);
  std::vector<std::string> shown;
  for (const Value& child : children_.items) shown.push_back(repl::repr(child));
  std::string lines = extra.empty() ? "" : "\n" + extra;
  for (std::size_t first = 0, end = 1; first < shown.size(); first = end++) {
    while (name_ == "ModuleList" && end < shown.size() && shown[end] == shown[first]) ++end;
    lines += end == first + 1 ? fmt::format("\n({}): {}", children_.names[first], shown[first])
                              : fmt::format("\n({}-{}): {} x {}", first, end - 1, end - first, shown[first]);
  }
  return fmt::format("{}({}\n)", name_, indented(lines));
}

Value ModuleObject::forward(Interpreter& interpreter, const Arguments& arguments) const {
  const Value* assigned = settings.find("forward");
  return interpreter.call(
      assigned != nullptr ? *assigned : get_attribute(interpreter, Value(shared_from_this()), "forward"),
      arguments);
}

Value ModuleObject::call(Interpreter& interpreter, const Arguments& arguments) const {
  const RecursionGuard guard;
  Value output = forward(interpreter, arguments);
  for (const Value& hook : std::vector(hooks_.begin(), hooks_.end())) {
    if (hook.is_none()) continue;
    const Value inputs = Value::sequence(Type::tuple, arguments.positional);
    const Value replaced = interpreter.call(hook, {{Value(shared_from_this()), inputs, output}});
    if (!replaced.is_none()) output = replaced;
  }
  return output;
}

Value ModuleObject::add_forward_hook(const Value& hook) const {
  if (is_part_)
    throw ValueError("register_forward_hook: this module's parent calls it without hooks; hook the parent");
  return removable(HookHandle([owner = weak_from_this(), place = &hooks_.emplace_back(hook)] {
    if (const auto alive = owner.lock()) *place = {};
  }));
}

std::optional<Value> ModuleObject::attribute(Interpreter& /*interpreter*/, std::string_view name) const {
  if (const auto slot = find_slot(*native_, name)) return value_of(*slot);
  if (const Value* child = children_.find(name)) return *child;
  if (const Value* setting = settings.find(name)) return *setting;
  return {};
}

bool ModuleObject::set_attribute(Interpreter& /*interpreter*/, std::string_view name,
                                 const Value& value) const {
  const auto slot = find_slot(*native_, name);
  if (slot || value.is_parameter()) {
    set_tensor(name, value, !slot || slot->is_parameter);
  } else if (object_as<ModuleObject>(value) != nullptr || children_.find(name) != nullptr) {
    set_child(name, value);
  } else if (name == "training") {
    if (owned_children_ > 0)
      throw ValueError(
          fmt::format("the mode of a {} changes with its parts'; call train() or eval()", name_));
    native_->train(is_true(value));
  } else if (is_native_ && (is_part_ || settings.find(name) != nullptr)) {
    throw ValueError(fmt::format("the {} of a {} cannot change; make another layer", name, name_));
  } else {
    settings.set(std::string(name), value);
  }
  return true;
}

std::vector<std::string> ModuleObject::attribute_names() const {
  std::vector<std::string> names = settings.names;
  names.insert(names.end(), children_.names.begin(), children_.names.end());
  for (const nn::TensorSlot& slot : native_->slots()) names.push_back(slot.name);
  return names;
}

void ModuleObject::check_new_name(std::string_view name) const {
  if (name.empty() || name.find('.') != std::string_view::npos)
    throw ValueError(fmt::format("a member's name must not be empty or contain a dot, got '{}'", name));
  if (find_slot(*native_, name) || children_.find(name) != nullptr)
    throw ValueError(fmt::format("the {} already has another kind of member named '{}'", name_, name));
}

void ModuleObject::set_tensor(std::string_view name, const Value& tensor, bool is_parameter,
                              bool is_persistent) const {
  const auto slot = find_slot(*native_, name);
  if (slot && slot->is_parameter == is_parameter && tensor.is_tensor() &&
      slot->tensor->is_same(tensor.tensor()))
    return;
  if (!tensor.is_none() && !(is_parameter ? tensor.is_parameter() : tensor.is_tensor())) {
    throw ValueError(fmt::format("{}.{} must be {} or None, got {}", name_, name,
                                 is_parameter ? "an nn.Parameter" : "a tensor", summary(tensor)));
  }
  if (slot && slot->is_parameter == is_parameter) {
    *slot->tensor = tensor.tensor();
    return;
  }
  check_new_name(name);
  // Registering the tensor itself would thaw a frozen one.
  Tensor& place = is_parameter ? native_->register_parameter(std::string(name), {})
                               : native_->register_buffer(std::string(name), {}, {is_persistent});
  place = tensor.tensor();
}

void ModuleObject::check_child(const Value& child) const {
  if (object_as<ModuleObject>(child) == nullptr)
    throw ValueError(fmt::format("a child of a {} must be a module, got {}", name_, summary(child)));
  walk_modules(child, true, [&](const std::string& /*name*/, const Value& each) {
    if (&module_of(each) == this) throw ValueError(fmt::format("a {} cannot contain itself", name_));
  });
}

void ModuleObject::set_child(std::string_view name, const Value& child) const {
  const Value* old = children_.find(name);
  if (is_part_ || (old != nullptr && owns_child(old - children_.items.data())))
    throw ValueError(fmt::format("the parts of this {} cannot be replaced, but their parameters can", name_));
  check_child(child);
  if (old == nullptr) check_new_name(name);
  children_.set(std::string(name), child);
}

void ModuleObject::set_numbered_children(const std::vector<Value>& modules) const {
  if (is_native_) throw ValueError(fmt::format("the parts of this {} cannot be replaced", name_));
  Contents numbered{.items = modules};
  for (const Value& module : modules) {
    check_child(module);
    numbered.names.push_back(std::to_string(numbered.names.size()));
  }
  children_ = std::move(numbered);
}

std::shared_ptr<const Object> ModuleObject::rehearsal_copy(
    const std::function<Value(const Value&)>& copy) const {
  if (is_native_ && !make_) {
    // The module is shared, but the command still needs the variables that its hooks name.
    for (const Value& hook : hooks_) copy(hook);
    return nullptr;
  }
  // The initial values that a new layer draws are thrown away.
  const RngState random_state = get_rng_state();
  const auto twin = is_native_ ? std::make_shared<ModuleObject>(make_(), make_)
                               : std::make_shared<ModuleObject>(name_, describe_);
  set_rng_state(random_state);
  twin->copy_from(*this, copy);
  return twin;
}

void ModuleObject::copy_from(const ModuleObject& original,
                             const std::function<Value(const Value&)>& copy) const {
  native_->train(original.native_->is_training());
  for (const nn::TensorSlot& slot : original.native_->slots())
    set_tensor(slot.name, copy(value_of(slot)), slot.is_parameter, slot.is_persistent);
  settings = original.settings;
  for (Value& setting : settings.items) setting = copy(setting);
  for (const Value& hook : original.hooks_) hooks_.push_back(copy(hook));
  for (std::size_t i = 0; i < original.children_.items.size(); ++i) {
    const Value& child = original.children_.items[i];
    if (owns_child(i)) {
      module_of(children_.items[i]).copy_from(module_of(child), copy);
    } else {
      children_.set(original.children_.names[i], copy(child));
    }
  }
}

std::string dotted(const std::string& prefix, const std::string& name) {
  return prefix.empty() || name.empty() ? prefix + name : prefix + "." + name;
}

void walk_modules(const Value& module, bool once,
                  const std::function<void(const std::string& name, const Value& module)>& visit) {
  std::set<const ModuleObject*> seen;
  const std::function<void(const std::string&, const Value&)> descend = [&](const std::string& name,
                                                                            const Value& each) {
    const RecursionGuard guard;
    if (once && !seen.insert(&module_of(each)).second) return;
    visit(name, each);
    const Contents& children = module_of(each).children();
    for (std::size_t i = 0; i < children.items.size(); ++i)
      descend(dotted(name, children.names[i]), children.items[i]);
  };
  descend("", module);
}

void spread_setting(Contents& settings, std::string_view name, int count) {
  Value* value = settings.find(name);
  if (value != nullptr && value->is_integer())
    *value = Value::sequence(Type::tuple, std::vector<Value>(count, *value));
}

const ModuleObject& module_argument(const Invocation& a, std::string_view name) {
  return object_argument<ModuleObject>(a, name, "a module");
}

}  // namespace kiln::repl
