// `torch.optim`.

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "interpreter.h"
#include "iteration.h"
#include "kiln/autograd.h"
#include "library.h"
#include "operators.h"
#include "optimizer_object.h"

namespace kiln::repl {
namespace {

std::array<double, 2> betas_of(std::string_view what, const Value& betas) {
  if (!betas.is_sequence() || betas.items().size() != 2 || !betas.items()[0].is_number() ||
      !betas.items()[1].is_number())
    throw ValueError(fmt::format("{}: betas must be two numbers, got {}", what, summary(betas)));
  return {betas.items()[0].real(), betas.items()[1].real()};
}

optim::SGDOptions sgd_options(const Invocation& a) {
  return {a.real("lr"),           a.real("momentum"), a.real("dampening"),
          a.real("weight_decay"), a.flag("nesterov"), a.flag("maximize")};
}

template <class Options>
Options adam_options(const Invocation& a) {
  return {a.real("lr"),      betas_of(a.name(), a.value("betas")),
          a.real("eps"),     a.real("weight_decay"),
          a.flag("amsgrad"), a.flag("maximize")};
}

optim::RMSpropOptions rmsprop_options(const Invocation& a) {
  return {a.real("lr"),       a.real("alpha"),    a.real("eps"),     a.real("weight_decay"),
          a.real("momentum"), a.flag("centered"), a.flag("maximize")};
}

template <class Kind, auto options_of>
void add_native_group(std::shared_ptr<optim::Optimizer>& optimizer, const std::vector<Tensor>& parameters,
                      const Invocation& a) {
  require_defaults(a, "differentiable decoupled_weight_decay");
  for (const std::string_view name : {"foreach", "fused"}) {
    if (a.has(name) && !a.flag(name)) a.refuse(name, "None or True, since kiln's step is always fused");
  }
  if (optimizer) {
    static_cast<Kind&>(*optimizer).add_param_group(parameters, options_of(a));
  } else {
    optimizer = std::make_shared<Kind>(parameters, options_of(a));
  }
}

Value make_optimizer(const Invocation& a, OptimizerObject::AddGroup add) {
  if (a.value("params").is_tensor()) a.refuse("params", "a list of tensors or of dicts, not one tensor");
  const std::vector<Value> given = iterate(a.value("params"));
  if (given.empty()) a.refuse("params", "at least one tensor");
  SavedCall defaults(a);
  *defaults.arguments.find("params") = {};
  const auto optimizer = std::make_shared<const OptimizerObject>(std::move(defaults), add);
  if (given[0].is(Type::dict)) {
    for (const Value& group : given) optimizer->add_group(group);
  } else {
    optimizer->add_group(Value::dict({"params"}, {Value::sequence(Type::list, given)}));
  }
  return {optimizer};
}

/// An item of `param_groups`: a dict whose changes reach the optimizer at once, so also the next replay of a
/// graph.
class ParamGroup : public Object {
 public:
  ParamGroup(Value optimizer, std::size_t index) : optimizer_(std::move(optimizer)), index_(index) {}

  std::string type_name() const override { return "ParamGroup"; }
  std::string repr() const override { return repl::repr(dict()); }
  std::optional<std::size_t> length() const override { return dict().items().size(); }
  Value get_item(const Value& key) const override { return repl::get_item(dict(), key); }
  Iterator iterator() const override { return iterator_of(iterate(dict())); }
  std::optional<Value> attribute(Interpreter& interpreter, std::string_view name) const override {
    if (name != "keys" && name != "values" && name != "items" && name != "get") return {};
    return get_attribute(interpreter, dict(), name);
  }

  void set_item(const Value& key, const Value& item) const override {
    optim::Optimizer& optimizer = owner().native();
    if (!key.is(Type::string) || key.text() == "params")
      throw ValueError("only a group's options can be assigned to, got " + summary(key));
    if (key.text() == "betas" && dict().contents().find("betas") != nullptr) {
      const std::array<double, 2> betas = betas_of("param_groups", item);
      optimizer.set_option("beta1", betas[0], index_);
      return optimizer.set_option("beta2", betas[1], index_);
    }
    if (!item.is_number() && !item.is_tensor())
      throw ValueError(fmt::format("param_groups: {} must be a number, got {}", key.text(), summary(item)));
    optimizer.set_option(key.text(), item.is_tensor() ? item.tensor().item<double>() : item.real(), index_);
  }

  std::shared_ptr<const Object> rehearsal_copy(
      const std::function<Value(const Value&)>& copy) const override {
    return std::make_shared<const ParamGroup>(copy(optimizer_), index_);
  }

 private:
  const OptimizerObject& owner() const { return *object_as<OptimizerObject>(optimizer_); }
  Value dict() const { return owner().group(index_); }

  Value optimizer_;
  std::size_t index_;
};

/// This and a group's "params" are tuples, since a change to a list would not reach the optimizer.
Value groups_of(const Invocation& a) {
  std::vector<Value> groups;
  for (std::size_t i = 0; i < optimizer_argument(a, "self").group_count(); ++i)
    groups.emplace_back(std::make_shared<const ParamGroup>(a.value("self"), i));
  return Value::sequence(Type::tuple, std::move(groups));
}

Value step(const Invocation& a) {
  Value loss;
  if (a.has("closure")) {
    const GradModeGuard recording(true);
    loss = a.interpreter().call(callable_argument(a, "closure"), {});
  }
  optimizer_argument(a, "self").step();
  return loss;
}

const OptimizerObject& self_of(const Invocation& a) {
  return object_argument<OptimizerObject>(a, "self", "an optimizer");
}

const Family optimizers{
    {"optim.SGD(params, lr=0.001, momentum=0, dampening=0, weight_decay=0, nesterov=False, *, "
     "maximize=False, "
     "foreach=None, differentiable=False, fused=None)",
     function,
     [](const Invocation& a) { return make_optimizer(a, add_native_group<optim::SGD, sgd_options>); }},
    {"optim.Adam(params, lr=0.001, betas=(0.9, 0.999), eps=1e-08, weight_decay=0, amsgrad=False, *, "
     "maximize=False, "
     "foreach=None, differentiable=False, fused=None, decoupled_weight_decay=False)",
     function,
     [](const Invocation& a) {
       return make_optimizer(a, add_native_group<optim::Adam, adam_options<optim::AdamOptions>>);
     }},
    {"optim.AdamW(params, lr=0.001, betas=(0.9, 0.999), eps=1e-08, weight_decay=0.01, amsgrad=False, *, "
     "maximize=False, foreach=None, differentiable=False, fused=None)",
     function,
     [](const Invocation& a) {
       return make_optimizer(a, add_native_group<optim::AdamW, adam_options<optim::AdamWOptions>>);
     }},
    {"optim.RMSprop(params, lr=0.01, alpha=0.99, eps=1e-08, weight_decay=0, momentum=0, centered=False, *, "
     "maximize=False, foreach=None, differentiable=False)",
     function,
     [](const Invocation& a) {
       return make_optimizer(a, add_native_group<optim::RMSprop, rmsprop_options>);
     }},
    {"optim.Optimizer(*args=(), **kwargs)", function,
     [](const Invocation&) {
       throw ValueError("Optimizer: this is only a base class; use SGD, Adam, AdamW or RMSprop");
     }},
    {"Optimizer.step(self, closure=None)", global, [](const Invocation& a) { return step(a); }},
    {"Optimizer.zero_grad(self, set_to_none=True)", global,
     [](const Invocation& a) { self_of(a).native().zero_grad(a.flag("set_to_none")); }},
    {"Optimizer.param_groups(self)", global | attribute, [](const Invocation& a) { return groups_of(a); }},
    {"Optimizer.defaults(self)", global | attribute,
     [](const Invocation& a) { return self_of(a).defaults(); }},
    {"Optimizer.add_param_group(self, param_group)", global,
     [](const Invocation& a) { self_of(a).add_group(a.value("param_group")); }},
    {"Optimizer.state_dict(self)", global,
     [](const Invocation& a) { return dict_of(self_of(a).native().state_dict()); }},
    {"Optimizer.load_state_dict(self, state_dict)", global,
     [](const Invocation& a) {
       self_of(a).native().load_state_dict(named_tensors_argument(a, "state_dict", "a dict of tensors"));
     }},
};

}  // namespace

void OptimizerObject::add_group(const Value& group) const {
  const Value* params = group.is(Type::dict) ? group.contents().find("params") : nullptr;
  if (params == nullptr)
    throw ValueError(
        fmt::format("{}: a group must be a dict with the key 'params', got {}", type_name(), summary(group)));
  SavedCall call = defaults_;
  for (const std::string& key : group.contents().names) {
    Value* option = call.arguments.find(key);
    if (option == nullptr) throw ValueError(fmt::format("{} has no option '{}'", type_name(), key));
    *option = *group.contents().find(key);
  }
  const Value list =
      Value::sequence(Type::list, params->is_tensor() ? std::vector{*params} : iterate(*params));
  add_(native_, tensors_in(type_name(), list), call.again());
  parameters_.push_back(list);
}

Value OptimizerObject::defaults() const {
  Contents options = defaults_.arguments;
  options.erase(0);
  return {Type::dict, std::move(options)};
}

Value OptimizerObject::group(std::size_t index) const {
  const std::vector<std::string> names = native_->option_names();
  Contents options;
  options.set("params", Value::sequence(Type::tuple, parameters_[index].items()));
  for (const Parameter& parameter : defaults_.parameters.subspan(1)) {
    Value value = *Contents(defaults_.arguments).find(parameter.name);
    if (parameter.name == "betas") {
      value = Value::sequence(
          Type::tuple, {Value(native_->option("beta1", index)), Value(native_->option("beta2", index))});
    } else if (std::find(names.begin(), names.end(), parameter.name) != names.end()) {
      // As it was given, which may be a bool or an int, until it changes.
      const double now = native_->option(parameter.name, index);
      if (!value.is_number() || value.real() != now)
        value = value.is(Type::boolean) ? Value(now != 0) : Value(now);
    }
    options.set(parameter.name, value);
  }
  return {Type::dict, std::move(options)};
}

std::string OptimizerObject::repr() const {
  std::string text = type_name() + " (";
  for (std::size_t index = 0; index < parameters_.size(); ++index) {
    const Value options = group(index);
    std::vector<std::string> names(options.contents().names.begin() + 1, options.contents().names.end());
    std::sort(names.begin(), names.end());
    text += fmt::format("\nParameter Group {}\n", index);
    for (const std::string& name : names)
      text += fmt::format("    {}: {}\n", name, str(*options.contents().find(name)));
  }
  return text + ")";
}

std::shared_ptr<const Object> OptimizerObject::rehearsal_copy(
    const std::function<Value(const Value&)>& copy) const {
  const auto twin = std::make_shared<const OptimizerObject>(defaults_, add_);
  for (std::size_t index = 0; index < parameters_.size(); ++index) {
    const Value options = group(index);
    options.contents().set("params", copy(parameters_[index]));
    twin->add_group(options);
  }
  twin->native_->load_state_dict(native_->state_dict());
  return twin;
}

}  // namespace kiln::repl
