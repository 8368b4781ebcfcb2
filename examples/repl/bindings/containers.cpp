// `nn.Sequential`, `nn.ModuleList`, `nn.ModuleDict`, `nn.ParameterList` and a bare `nn.Module`.

#include <fmt/core.h>

#include <algorithm>

#include "interpreter.h"
#include "iteration.h"
#include "library.h"
#include "module_object.h"
#include "operators.h"

namespace kiln::repl {
namespace {

Value list_of(std::vector<Value> items) { return Value::sequence(Type::list, std::move(items)); }

/// From a dict, or from pairs of a name and a module.
void add_named(const ModuleObject& container, const Value& modules) {
  for (const Value& each : iterate(modules)) {
    const std::vector<Value> pair =
        modules.is(Type::dict) ? std::vector{each, get_item(modules, each)} : iterate(each);
    if (pair.size() != 2 || !pair[0].is(Type::string))
      throw ValueError(container.type_name() + ": expected a name and a module, got " + summary(each));
    container.set_child(pair[0].text(), pair[1]);
  }
}

Value make_container(const Invocation& a) {
  const auto container = std::make_shared<const ModuleObject>(std::string(a.name()));
  const Value& modules = a.value("modules");
  if (modules.is_none()) return {container};
  if (a.name() == "ModuleDict") {
    add_named(*container, modules);
  } else if (a.name() == "Sequential" && modules.items().size() == 1 && modules.items()[0].is(Type::dict)) {
    add_named(*container, modules.items()[0]);
  } else {
    container->set_numbered_children(iterate(modules));
  }
  return {container};
}

Value extended(const Invocation& a, const std::vector<Value>& modules) {
  const ModuleObject& self = module_argument(a);
  for (const Value& module : modules) {
    // A slice keeps its names, so the next number may be taken.
    const std::vector<std::string>& names = self.children().names;
    std::size_t number = names.size();
    while (std::find(names.begin(), names.end(), std::to_string(number)) != names.end()) ++number;
    self.set_child(std::to_string(number), module);
  }
  return a.value("self");
}

Value inserted(const Invocation& a) {
  std::vector<Value> modules = module_argument(a).children().items;
  const auto size = static_cast<std::int64_t>(modules.size());
  const std::int64_t index = a.integer("index");
  if (index < -size || index > size) a.refuse("index", "within the container");
  modules.insert(modules.begin() + (index < 0 ? index + size : index), a.value("module"));
  module_argument(a).set_numbered_children(modules);
  return module_argument(a).type_name() == "Sequential" ? a.value("self") : Value();
}

Value popped(const Invocation& a) {
  const std::int64_t index = a.integer("key");
  Value module = module_argument(a).get_item(index);
  std::vector<Value> modules = module_argument(a).children().items;
  modules.erase((index < 0 ? modules.end() : modules.begin()) + index);
  module_argument(a).set_numbered_children(modules);
  return module;
}

std::string listed_parameters(const ModuleObject& list) {
  std::string text;
  for (const nn::TensorSlot& slot : list.native().slots()) {
    if (!slot.tensor->defined()) continue;
    std::string sizes;
    for (const std::int64_t size : slot.tensor->shape())
      sizes += fmt::format("{}{}", sizes.empty() ? "" : "x", size);
    text += fmt::format("{}  ({}): Parameter containing: [{} of size {}]", text.empty() ? "" : "\n",
                        slot.name, repr(slot.tensor->dtype()), sizes);
  }
  return text;
}

Value with_parameters(const Value& list, const Value& tensors) {
  for (const Value& each : tensors.is_none() ? std::vector<Value>() : iterate(tensors)) {
    const bool is_plain = each.is_tensor() && !each.is_parameter();
    module_of(list).set_tensor(std::to_string(length(list)),
                               is_plain ? Value::parameter(each.tensor().detach().requires_grad_()) : each,
                               true);
  }
  return list;
}

Value in_sequence(const Invocation& a) {
  Value value = a.value("input");
  // A hook may change the container.
  for (const Value& module : std::vector(module_argument(a).children().items))
    value = a.interpreter().call(module, {{value}});
  return value;
}

const Family list_methods([] {
  for (const std::string owner : {"Sequential", "ModuleList"}) {
    add_binding(owner + ".append(self, module)", global,
                [](const Invocation& a) { return extended(a, {a.value("module")}); });
    add_binding(owner + ".extend(self, modules)", global,
                [](const Invocation& a) { return extended(a, iterate(a.value("modules"))); });
    add_binding(owner + ".insert(self, index, module)", global, inserted);
    add_binding(owner + ".pop(self, key)", global, popped);
  }
  for (const std::string view : {"keys", "values", "items"}) {
    add_binding("ModuleDict." + view + "(self)", global, [view](const Invocation& a) {
      return call_function(a.interpreter(), "dict." + view,
                           {{Value(Type::dict, module_argument(a).children())}});
    });
  }
});

const Family containers{
    {"nn.Module()", function,
     [](const Invocation&) { return Value(std::make_shared<const ModuleObject>("Module")); }},
    {"nn.Sequential(*modules=())", function, [](const Invocation& a) { return make_container(a); }},
    {"nn.ModuleList(modules=None)", function, [](const Invocation& a) { return make_container(a); }},
    {"nn.ModuleDict(modules=None)", function, [](const Invocation& a) { return make_container(a); }},
    {"nn.ParameterList(values=None)", function,
     [](const Invocation& a) {
       return with_parameters({std::make_shared<const ModuleObject>("ParameterList", listed_parameters)},
                              a.value("values"));
     }},
    {"ParameterList.append(self, value)", global,
     [](const Invocation& a) {
       return with_parameters(a.value("self"), Value::sequence(Type::list, std::vector{a.value("value")}));
     }},
    {"Sequential.forward(self, input)", global, [](const Invocation& a) { return in_sequence(a); }},
    {"ModuleDict.update(self, modules)", global,
     [](const Invocation& a) { add_named(module_argument(a), a.value("modules")); }},
};

}  // namespace

std::vector<Value> ModuleObject::items() const {
  if (name_ != "ParameterList") return children_.items;
  std::vector<Value> parameters;
  for (const nn::TensorSlot& slot : native_->slots()) parameters.push_back(value_of(slot));
  return parameters;
}

std::optional<std::size_t> ModuleObject::length() const {
  const bool is_container = is_list() || name_ == "ModuleDict" || name_ == "ParameterList";
  return is_container ? std::optional(items().size()) : std::nullopt;
}

Value ModuleObject::get_item(const Value& index) const {
  if (name_ == "ModuleDict") return repl::get_item(Value(Type::dict, children_), index);
  if (!length()) return Object::get_item(index);
  Value chosen = repl::get_item(list_of(items()), index);
  if (!index.is(Type::slice) || !is_list()) return chosen;
  const auto part = std::make_shared<ModuleObject>(name_);
  part->set_numbered_children(chosen.items());
  if (name_ == "Sequential") {
    const Value names = repl::get_item(list_of({children_.names.begin(), children_.names.end()}), index);
    for (std::size_t i = 0; i < names.items().size(); ++i) part->children_.names[i] = names.items()[i].text();
  }
  return {part};
}

void ModuleObject::set_item(const Value& index, const Value& item) const {
  if (name_ == "ModuleDict" && index.is(Type::string)) return set_child(index.text(), item);
  if (!is_list() || index.is(Type::slice)) return Object::set_item(index, item);
  set_child(repl::get_item(list_of({children_.names.begin(), children_.names.end()}), index).text(), item);
}

Iterator ModuleObject::iterator() const {
  if (name_ != "ModuleDict") return Object::iterator();
  return iterator_of({children_.names.begin(), children_.names.end()});
}

}  // namespace kiln::repl
