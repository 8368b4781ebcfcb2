// What every module has, an exported model included.

#include <fmt/core.h>

#include <algorithm>

#include "interpreter.h"
#include "module_object.h"
#include "operators.h"

namespace kiln::repl {
namespace {

/// With their names if the method's name says so. Python gives a generator; this is a list that `next` takes
/// too.
Value listed(const Invocation& a, const Contents& found) {
  if (!a.name().starts_with("named_")) return {Type::list, {.text = "generator", .items = found.items}};
  std::vector<Value> pairs;
  pairs.reserve(found.items.size());
  for (std::size_t i = 0; i < found.items.size(); ++i) {
    const Value name = dotted(a.has("prefix") ? a.text("prefix") : "", found.names[i]);
    pairs.push_back(Value::sequence(Type::tuple, {name, found.items[i]}));
  }
  return {Type::list, {.text = "generator", .items = std::move(pairs)}};
}

Contents tensors_of(const Invocation& a, bool are_parameters, bool once) {
  Contents found;
  walk_modules(a.value("self"), once, [&](const std::string& name, const Value& module) {
    if (!name.empty() && a.has("recurse") && !a.flag("recurse")) return;
    for (const nn::TensorSlot& slot : module_of(module).native().slots()) {
      if (slot.is_parameter != are_parameters || !slot.tensor->defined()) continue;
      const auto is_it = [&](const Value& seen) { return seen.tensor().is_same(*slot.tensor); };
      if (once && std::any_of(found.items.begin(), found.items.end(), is_it)) continue;
      found.names.push_back(dotted(name, slot.name));
      found.items.push_back(value_of(slot));
    }
  });
  return found;
}

Contents modules_of(const Invocation& a, bool once) {
  Contents found;
  walk_modules(a.value("self"), once, [&](const std::string& name, const Value& module) {
    found.names.push_back(name);
    found.items.push_back(module);
  });
  return found;
}

Contents distinct_children(const ModuleObject& module) {
  Contents found;
  for (std::size_t i = 0; i < module.children().items.size(); ++i) {
    const Value& child = module.children().items[i];
    const auto is_it = [&](const Value& seen) { return &module_of(seen) == &module_of(child); };
    if (std::none_of(found.items.begin(), found.items.end(), is_it))
      found.set(module.children().names[i], child);
  }
  return found;
}

Value member_named(const Invocation& a, Contents members, std::string_view list) {
  const Value* found = members.find(a.text("target"));
  if (found == nullptr) a.refuse("target", fmt::format("one of the names of {}()", list));
  return *found;
}

/// The library's method reaches the children that its module owns, and this goes on to the others.
void change_tree(const ModuleObject& module, const std::function<void(nn::Module&)>& change) {
  const RecursionGuard guard;
  change(module.native());
  for (std::size_t i = 0; i < module.children().items.size(); ++i) {
    if (!module.owns_child(i)) change_tree(module_of(module.children().items[i]), change);
  }
}

Value changed(const Invocation& a, const std::function<void(nn::Module&)>& change) {
  change_tree(module_argument(a), change);
  return a.value("self");
}

Value converted(const Invocation& a, const ToOptions& options) {
  if (options.device) a.interpreter().note_device(*options.device);
  return changed(a, [&](nn::Module& module) { module.to(options); });
}

Value in_mode(const Invocation& a, bool is_training) {
  return changed(a, [&](nn::Module& module) { module.train(is_training); });
}

Value applied(Interpreter& interpreter, const Value& module, const Value& fn) {
  const RecursionGuard guard;
  for (const Value& child : distinct_children(module_of(module)).items) applied(interpreter, child, fn);
  interpreter.call(fn, {{module}});
  return module;
}

const Family lists([] {
  for (const std::string kind : {"parameters", "buffers"}) {
    const auto run = [kind](const Invocation& a) {
      return listed(
          a, tensors_of(a, kind == "parameters", !a.has("remove_duplicate") || a.flag("remove_duplicate")));
    };
    add_binding("Module." + kind + "(self, recurse=True)", global, run);
    add_binding("Module.named_" + kind + "(self, prefix='', recurse=True, remove_duplicate=True)", global,
                run);
  }
  for (const std::string form : {"Module.", "Module.named_"}) {
    add_binding(form + "children(self)", global,
                [](const Invocation& a) { return listed(a, distinct_children(module_argument(a))); });
    add_binding(form + "modules(self)", global,
                [](const Invocation& a) { return listed(a, modules_of(a, true)); });
  }
  for (const auto& named : {std::pair("float", float32), std::pair("double", float64),
                            std::pair("half", float16), std::pair("bfloat16", bfloat16)}) {
    add_binding(fmt::format("Module.{}(self)", named.first), global,
                [dtype = named.second](const Invocation& a) { return converted(a, {.dtype = dtype}); });
  }
});

const Family methods{
    {"Module.get_parameter(self, target)", global,
     [](const Invocation& a) { return member_named(a, tensors_of(a, true, false), "named_parameters"); }},
    {"Module.get_buffer(self, target)", global,
     [](const Invocation& a) { return member_named(a, tensors_of(a, false, false), "named_buffers"); }},
    {"Module.get_submodule(self, target)", global,
     [](const Invocation& a) { return member_named(a, modules_of(a, false), "named_modules"); }},
    {"Module.zero_grad(self, set_to_none=True)", global,
     [](const Invocation& a) {
       changed(a, [&](nn::Module& module) { module.zero_grad(a.flag("set_to_none")); });
     }},
    {"Module.requires_grad_(self, requires_grad=True)", global,
     [](const Invocation& a) {
       return changed(a, [&](nn::Module& module) { module.requires_grad_(a.flag("requires_grad")); });
     }},
    {"Module.to(self, dtype: dtype)", global,
     [](const Invocation& a) { return converted(a, {.dtype = a.dtype()}); }},
    {"Module.to(self, device=None, dtype=None, non_blocking=False, *, memory_format=None)", global,
     [](const Invocation& a) {
       return converted(a, {a.optional_dtype(), a.optional_device(), a.flag("non_blocking"), false,
                            a.optional_memory_format().value_or(preserve_format)});
     }},
    {"Module.cpu(self)", global, [](const Invocation& a) { return converted(a, {.device = Device()}); }},
    {"Module.cuda(self, device=None)", global,
     [](const Invocation& a) {
       return converted(a, {.device = a.optional_device().value_or(Device("cuda"))});
     }},
    {"Module.train(self, mode=True)", global, [](const Invocation& a) { return in_mode(a, a.flag("mode")); }},
    {"Module.eval(self)", global, [](const Invocation& a) { return in_mode(a, false); }},
    {"Module.training(self)", global | attribute,
     [](const Invocation& a) { return module_argument(a).native().is_training(); }},
    {"Module.apply(self, fn)", global,
     [](const Invocation& a) {
       return applied(a.interpreter(), a.value("self"), callable_argument(a, "fn"));
     }},
    {"Module.add_module(self, name, module)", global,
     [](const Invocation& a) { module_argument(a).set_child(a.text("name"), a.value("module")); }},
    {"Module.register_parameter(self, name, param)", global,
     [](const Invocation& a) { module_argument(a).set_tensor(a.text("name"), a.value("param"), true); }},
    {"Module.register_buffer(self, name, tensor, persistent=True)", global,
     [](const Invocation& a) {
       module_argument(a).set_tensor(a.text("name"), a.value("tensor"), false, a.flag("persistent"));
     }},
    {"Module.register_forward_hook(self, hook)", global,
     [](const Invocation& a) { return module_argument(a).add_forward_hook(callable_argument(a, "hook")); }},
};

}  // namespace
}  // namespace kiln::repl
