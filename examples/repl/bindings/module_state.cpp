// A module's `state_dict` and `load_state_dict`.

#include <fmt/core.h>

#include "module_object.h"
#include "operators.h"
#include "session.h"

namespace kiln::repl {
namespace {

Value state_of(const Invocation& a) {
  Contents state;
  walk_modules(a.value("self"), false, [&](const std::string& name, const Value& module) {
    for (const nn::TensorSlot& slot : module_of(module).native().slots()) {
      if (!slot.is_persistent || !slot.tensor->defined()) continue;
      state.names.push_back(dotted(name, slot.name));
      state.items.emplace_back(slot.tensor->detach());
    }
  });
  return {Type::dict, std::move(state)};
}

/// One module of the library with the state of the whole tree, so that a load is all or nothing.
nn::Module state_holder(const ModuleObject& module) {
  const RecursionGuard guard;
  nn::Module holder;
  for (const nn::TensorSlot& slot : module.native().slots())
    holder.register_buffer(slot.name, *slot.tensor, {slot.is_persistent});
  for (std::size_t i = 0; i < module.children().items.size(); ++i)
    holder.register_module(module.children().names[i], state_holder(module_of(module.children().items[i])));
  return holder;
}

Value list_of(const std::vector<std::string>& names) {
  return Value::sequence(Type::list, std::vector<Value>(names.begin(), names.end()));
}

/// It unpacks to PyTorch's two lists.
class LoadResult : public Object {
 public:
  explicit LoadResult(nn::IncompatibleKeys keys) : keys_(std::move(keys)) {}

  std::string type_name() const override { return "_IncompatibleKeys"; }
  std::string repr() const override {
    const std::string misshapen =
        keys_.misshapen_keys.empty() ? "" : ", misshapen_keys=" + str(list_of(keys_.misshapen_keys));
    if (keys_.missing_keys.empty() && keys_.unexpected_keys.empty() && misshapen.empty())
      return "<All keys matched successfully>";
    return fmt::format("_IncompatibleKeys(missing_keys={}, unexpected_keys={}{})", str(get_item(0)),
                       str(get_item(1)), misshapen);
  }
  std::optional<Value> attribute(Interpreter& /*interpreter*/, std::string_view name) const override {
    if (name == "misshapen_keys") return list_of(keys_.misshapen_keys);
    if (name != "missing_keys" && name != "unexpected_keys") return {};
    return get_item(name == "missing_keys" ? 0 : 1);
  }
  std::optional<std::size_t> length() const override { return 2; }
  Value get_item(const Value& index) const override {
    const std::vector<Value> lists = {list_of(keys_.missing_keys), list_of(keys_.unexpected_keys)};
    return repl::get_item(Value::sequence(Type::tuple, lists), index);
  }

 private:
  nn::IncompatibleKeys keys_;
};

Value load_state(const Invocation& a) {
  const NamedTensors state = named_tensors_argument(a, "state_dict", "a dict of tensors");
  nn::IncompatibleKeys keys = state_holder(module_argument(a)).load_state_dict(state, {a.flag("strict")});
  // PyTorch would refuse these, so code that was written for it does not look for them in the result.
  if (!keys.misshapen_keys.empty()) {
    write_diagnostics(fmt::format("warning: load_state_dict skipped {}, whose shapes do not fit\n",
                                  str(list_of(keys.misshapen_keys))));
  }
  return {std::make_shared<const LoadResult>(std::move(keys))};
}

const Family states{
    {"Module.state_dict(self)", global, [](const Invocation& a) { return state_of(a); }},
    {"Module.load_state_dict(self, state_dict, strict=True)", global,
     [](const Invocation& a) { return load_state(a); }},
};

}  // namespace
}  // namespace kiln::repl
