// `m = torch.export.load("m.pt2").module()`, and then `m(x)`.

#include <fmt/core.h>

#include "binding.h"
#include "interpreter.h"
#include "kiln/autograd.h"
#include "kiln/creation.h"
#include "kiln/model.h"
#include "module_object.h"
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

/// Its weights may fill the memory, so commands share it instead of copying it.
class LoadedModel : public ModuleObject {
 public:
  explicit LoadedModel(const std::shared_ptr<Model>& loaded)
      : ModuleObject(loaded, {}), model_(loaded.get()) {}

  Value forward(Interpreter& interpreter, const Arguments& arguments) const override {
    const Nesting& nesting = model_->input_nesting();
    std::vector<Parameter> parameters;
    for (const Nesting& item : nesting.items) {
      parameters.push_back({nesting.keys[parameters.size()]});
      if (item.kind == Nesting::Kind::constant) parameters.back().default_value = item.value;
    }
    const Match match = match_arguments(parameters, arguments, false);
    if (!match.problem.empty())
      throw ValueError(fmt::format("forward: {}; the model takes {}", match.problem, model_->extra_repr()));
    std::vector<Tensor> inputs(model_->inputs().size());
    for (std::size_t i = 0; i < parameters.size(); ++i)
      flatten_input(nesting.items[i], match.values[i], nesting.keys[i], inputs);
    interpreter.note_device(model_->device());
    if (is_grad_enabled()) interpreter.note_tracked_model();
    return nest_outputs(model_->output_nesting(), model_->forward(inputs));
  }

 private:
  const Model* model_;
};

class ExportedProgram : public Object {
 public:
  explicit ExportedProgram(Model model)
      : module(std::make_shared<const LoadedModel>(std::make_shared<Model>(std::move(model)))) {}

  std::string type_name() const override { return "ExportedProgram"; }
  Value call(Interpreter& /*interpreter*/, const Arguments& /*arguments*/) const override {
    throw ValueError("an ExportedProgram cannot be called; call its module()");
  }

  Value module;
};

const Family models{
    {"export.load(f, *, dtype=None, weights=None)", function,
     [](const Invocation& a) {
       const ModelOptions options{.dtype = a.optional_dtype(), .weights = a.optional_dtype("weights")};
       return Value(std::make_shared<const ExportedProgram>(load_model(a.text("f"), options)));
     }},
    {"ExportedProgram.module(self)", global,
     [](const Invocation& a) { return object_argument<ExportedProgram>(a, "self", "a program").module; }},
    {"Model.forward(self)", global | attribute, [](const Invocation& a) { return a.value("self"); }},
};

}  // namespace
}  // namespace kiln::repl
