// `m = torch.export.load("m.pt2").module()`, and then `m(x)`.

#include <fmt/core.h>

#include <algorithm>

#include "binding.h"
#include "interpreter.h"
#include "kiln/autograd.h"
#include "kiln/creation.h"
#include "kiln/model.h"
#include "operators.h"

namespace kiln::repl {
namespace {

/// Puts the tensors of `given` at their places among the model's inputs.
void flatten_input(const Nesting& nesting, const Value& given, const std::string& name,
                   std::vector<Tensor>& inputs) {
  const auto refuse = [&](const std::string& expected) {
    throw ValueError(
        fmt::format("forward: the input '{}' must be {}, got {}", name, expected, summary(given)));
  };
  if (nesting.kind == Nesting::Kind::tensor) {
    if (!given.is_tensor() && !given.is_integer()) refuse("a tensor");
    inputs[nesting.position] =
        given.is_tensor() ? given.tensor() : tensor(given.scalar(), {.device = Device()});
  } else if (nesting.kind == Nesting::Kind::constant) {
    const Value exported = from_table(nesting.value);
    const bool are_numbers = exported.is_number() && given.is_number();
    if (are_numbers ? compare_numbers(exported, given) != 0 : summary(exported) != summary(given))
      refuse(repr(exported) + ", as at export");
  } else {
    const bool is_keyed = given.is(Type::dict) && !nesting.keys.empty();
    if (!(is_keyed || given.is_sequence()) || given.items().size() != nesting.items.size())
      refuse(
          fmt::format("a {} of {} items", nesting.keys.empty() ? "sequence" : "dict", nesting.items.size()));
    for (std::size_t i = 0; i < nesting.items.size(); ++i) {
      const std::string key = nesting.keys.empty() ? std::to_string(i) : nesting.keys[i];
      const Value* item = is_keyed ? given.contents().find(key) : &given.items()[i];
      if (item == nullptr) refuse(fmt::format("a dict with the key '{}'", key));
      flatten_input(nesting.items[i], *item, fmt::format("{}.{}", name, key), inputs);
    }
  }
}

Value nest_outputs(const Nesting& nesting, const std::vector<Tensor>& outputs) {
  if (nesting.kind == Nesting::Kind::tensor) return outputs[nesting.position];
  if (nesting.kind == Nesting::Kind::constant) return from_table(nesting.value);
  Contents contents{.names = nesting.keys};
  for (const Nesting& item : nesting.items) contents.items.push_back(nest_outputs(item, outputs));
  if (nesting.kind == Nesting::Kind::record) contents.text = "Output";
  if (nesting.kind == Nesting::Kind::dict) return {Type::dict, std::move(contents)};
  return {nesting.kind == Nesting::Kind::list ? Type::list : Type::tuple, std::move(contents)};
}

/// A program and its module are two names for one model.
class LoadedModel : public Object {
 public:
  LoadedModel(std::shared_ptr<Model> loaded, bool is_module)
      : model(std::move(loaded)), is_module_(is_module) {}

  std::string type_name() const override { return is_module_ ? "Model" : "ExportedProgram"; }

  Value call(Interpreter& interpreter, const Arguments& arguments) const override {
    if (!is_module_) throw ValueError("an ExportedProgram cannot be called; call its module()");
    const Nesting& nesting = model->input_nesting();
    std::vector<Parameter> parameters;
    for (const Nesting& item : nesting.items) {
      parameters.push_back({nesting.keys[parameters.size()]});
      if (item.kind == Nesting::Kind::constant) parameters.back().default_value = item.value;
    }
    const Match match = match_arguments(parameters, arguments, false);
    if (!match.problem.empty())
      throw ValueError(fmt::format("forward: {}; the model takes {}", match.problem, model->extra_repr()));
    std::vector<Tensor> inputs(model->inputs().size());
    for (std::size_t i = 0; i < parameters.size(); ++i)
      flatten_input(nesting.items[i], match.values[i], nesting.keys[i], inputs);
    interpreter.note_device(model->device());
    if (is_grad_enabled()) interpreter.note_tracked_model();
    return nest_outputs(model->output_nesting(), model->forward(inputs));
  }

  std::shared_ptr<Model> model;

 private:
  bool is_module_;
};

const std::shared_ptr<Model>& model_of(const Invocation& a) {
  return object_argument<LoadedModel>(a, "self", "a model").model;
}

Value model_value(std::shared_ptr<Model> model, bool is_module) {
  return {std::make_shared<const LoadedModel>(std::move(model), is_module)};
}

Value pairs_of(const std::vector<std::pair<std::string, Tensor>>& items) {
  std::vector<Value> pairs;
  pairs.reserve(items.size());
  for (const auto& [name, tensor] : items)
    pairs.push_back(Value::sequence(Type::tuple, {Value(name), Value(tensor)}));
  return Value::sequence(Type::list, std::move(pairs));
}

Value parameter_named(const Invocation& a) {
  for (const auto& [name, parameter] : model_of(a)->named_parameters()) {
    if (name == a.text("target")) return parameter;
  }
  a.refuse("target", "one of the names of named_parameters()");
}

Value converted(const Invocation& a, const ToOptions& options) {
  model_of(a)->to(options);
  return a.value("self");
}

Value in_mode(const Invocation& a, bool is_training) {
  model_of(a)->train(is_training);
  return a.value("self");
}

const Family models{
    {"export.load(f, *, dtype=None, weights=None)", function,
     [](const Invocation& a) {
       const ModelOptions options{.dtype = a.optional_dtype(), .weights = a.optional_dtype("weights")};
       return model_value(std::make_shared<Model>(load_model(a.text("f"), options)), false);
     }},
    {"ExportedProgram.module(self)", global,
     [](const Invocation& a) { return model_value(model_of(a), true); }},
    {"Model.parameters(self)", global,
     [](const Invocation& a) {
       return Value::sequence(Type::list, Value(model_of(a)->parameters()).items());
     }},
    {"Model.named_parameters(self)", global,
     [](const Invocation& a) { return pairs_of(model_of(a)->named_parameters()); }},
    {"Model.named_buffers(self)", global,
     [](const Invocation& a) { return pairs_of(model_of(a)->named_buffers()); }},
    {"Model.get_parameter(self, target)", global, [](const Invocation& a) { return parameter_named(a); }},
    {"Model.state_dict(self)", global,
     [](const Invocation& a) { return dict_of(model_of(a)->state_dict()); }},
    {"Model.load_state_dict(self, state_dict, strict=True)", global,
     [](const Invocation& a) {
       model_of(a)->load_state_dict(named_tensors_argument(a, "state_dict", "a dict of tensors"),
                                    {a.flag("strict")});
     }},
    {"Model.zero_grad(self, set_to_none=True)", global,
     [](const Invocation& a) { model_of(a)->zero_grad(a.flag("set_to_none")); }},
    {"Model.to(self, dtype: dtype)", global,
     [](const Invocation& a) { return converted(a, {.dtype = a.dtype()}); }},
    {"Model.to(self, device=None, dtype=None)", global,
     [](const Invocation& a) {
       return converted(a, {a.optional_dtype(), a.optional_device()});
     }},
    {"Model.cpu(self)", global, [](const Invocation& a) { return converted(a, {.device = Device()}); }},
    {"Model.cuda(self)", global,
     [](const Invocation& a) { return converted(a, {.device = Device("cuda")}); }},
    {"Model.train(self, mode=True)", global, [](const Invocation& a) { return in_mode(a, a.flag("mode")); }},
    {"Model.eval(self)", global, [](const Invocation& a) { return in_mode(a, false); }},
    {"Model.training(self)", global | attribute,
     [](const Invocation& a) { return model_of(a)->is_training(); }},
};

}  // namespace
}  // namespace kiln::repl
