#include "kiln/autograd.h"

#include "binding.h"
#include "interpreter.h"
#include "kiln/activation_checkpoint.h"
#include "operators.h"
#include "signature.h"

namespace kiln::repl {
namespace {

class GradFunction : public Subclass {
 public:
  explicit GradFunction(std::string name) : name_(std::move(name)) {}
  std::string type_name() const override { return name_; }
  std::string base_name() const override { return "Node"; }

 private:
  std::string name_;
};

Value grad_function(const Tensor& tensor) {
  if (tensor.is_leaf()) return {};
  return {std::make_shared<const GradFunction>(tensor.grad_fn_name())};
}

bool retains_graph(const Invocation& a) {
  if (a.flag("create_graph"))
    a.refuse("create_graph", "False, because kiln has no second or higher derivatives");
  return is_true(a.value("retain_graph"));
}

const Value& lambda_argument(const Invocation& a, std::string_view name) {
  if (!a.value(name).is(Type::lambda)) a.refuse(name, "a lambda");
  return a.value(name);
}

/// Tensors, or None for an undefined one; alone or in a sequence.
std::vector<Tensor> tensors_of(std::string_view what, const Value& given) {
  std::vector<Tensor> tensors;
  for (const Value& each : given.is_sequence() ? given.items() : std::vector{given}) {
    if (!each.is_tensor() && !each.is_none())
      throw ValueError("Function: " + std::string(what) + " must be tensors, got " + summary(each));
    tensors.push_back(each.tensor());
  }
  return tensors;
}

/// The REPL has no classes, so a user's function is two lambdas. The second gets the gradients, then the
/// inputs.
class UserFunction : public Object {
 public:
  explicit UserFunction(const Invocation& a)
      : forward_(lambda_argument(a, "forward")), backward_(lambda_argument(a, "backward")) {}

  std::string type_name() const override { return "Function"; }
  bool is_callable() const override { return true; }

  Value call(Interpreter& interpreter, const Arguments& arguments) const override {
    if (!arguments.keywords.empty()) throw ValueError("Function: arguments are given by position");
    const autograd::Function function{
        .name = "Function",
        .forward =
            [&](autograd::FunctionContext& context, const std::vector<Tensor>& inputs) {
              context.save_for_backward(inputs);
              return tensors_of("forward's results", interpreter.call(forward_, arguments));
            },
        .backward =
            [lambda = backward_](autograd::FunctionContext& context, const std::vector<Tensor>& grads) {
              Arguments given{{grads.begin(), grads.end()}};
              for (const Tensor& input : context.saved_tensors()) given.positional.emplace_back(input);
              return tensors_of("backward's results", Interpreter::running().call(lambda, given));
            }};
    const std::vector<Tensor> results =
        function.apply(tensors_of("the arguments", Value::sequence(Type::tuple, arguments.positional)));
    return results.size() == 1 ? Value(results[0]) : Value(results);
  }

 private:
  Value forward_;
  Value backward_;
};

/// The function runs again during backward, with the other arguments as they were.
Value checkpointed(const Invocation& a) {
  if (is_true(a.value("use_reentrant"))) a.refuse("use_reentrant", "False, the only kind that kiln has");
  require_defaults(a, "preserve_rng_state");
  const std::vector<Value>& given = a.value("args").items();
  std::vector<Tensor> inputs;
  for (const Value& each : given) {
    if (each.is_tensor()) inputs.push_back(each.tensor());
  }
  const auto run = [callee = callable_argument(a, "function"), given](const std::vector<Tensor>& tensors) {
    Arguments arguments{given};
    auto next = tensors.begin();
    for (Value& each : arguments.positional) {
      if (each.is_tensor()) each = *next++;
    }
    return Interpreter::running().call(callee, arguments);
  };
  return checkpoint_activations(run, inputs);
}

const Family gradients{
    {"utils.checkpoint.checkpoint(function, *args=(), use_reentrant=None, preserve_rng_state=True)", function,
     [](const Invocation& a) { return checkpointed(a); }},
    {"autograd.Function(forward, backward)", function,
     [](const Invocation& a) { return Value(std::make_shared<const UserFunction>(a)); }},
    {"requires_grad(input)", method | attribute,
     [](const Invocation& a) { return a.input().requires_grad(); }},
    {"requires_grad=(input, value)", method,
     [](const Invocation& a) { a.input().requires_grad_(a.flag("value")); }},
    {"requires_grad_(input, requires_grad=True)", method,
     [](const Invocation& a) { return a.input().requires_grad_(a.flag("requires_grad")); }},
    {"is_leaf(input)", method | attribute, [](const Invocation& a) { return a.input().is_leaf(); }},
    {"grad(input)", method | attribute, [](const Invocation& a) { return a.input().grad(); }},
    {"grad=(input, value)", method,
     [](const Invocation& a) { a.input().set_grad(a.optional_tensor("value")); }},
    {"grad_fn(input)", method | attribute, [](const Invocation& a) { return grad_function(a.input()); }},
    {"Node.name(self)", global, [](const Invocation& a) { return type_name(a.value("self")); }},
    {"retain_grad(input)", method, [](const Invocation& a) { a.input().retain_grad(); }},
    {"retains_grad(input)", method | attribute, [](const Invocation& a) { return a.input().retains_grad(); }},
    {"data(input)", method | attribute, [](const Invocation& a) { return a.input().detach(); }},
    {"data=(input, value)", method, [](const Invocation& a) { a.input().set_data(a.tensor("value")); }},
    {"backward(input, gradient=None, retain_graph=None, create_graph=False)", method,
     [](const Invocation& a) { a.input().backward(a.optional_tensor("gradient"), retains_graph(a)); }},
    {"autograd.backward(input: Tensor, grad_tensors=None, retain_graph=None, create_graph=False)", function,
     [](const Invocation& a) { a.input().backward(a.optional_tensor("grad_tensors"), retains_graph(a)); }},
    {"autograd.grad(outputs, inputs, grad_outputs=None, retain_graph=None, create_graph=False, *, "
     "allow_unused=None)",
     function,
     [](const Invocation& a) {
       return autograd::grad(a.tensors("outputs"), a.tensors("inputs"), a.tensors("grad_outputs", true),
                             retains_graph(a), is_true(a.value("allow_unused")));
     }},
    {"set_grad_enabled(mode)", function, [](const Invocation& a) { set_grad_enabled(a.flag("mode")); }},
    {"is_grad_enabled()", function, [](const Invocation&) { return is_grad_enabled(); }},
};

}  // namespace
}  // namespace kiln::repl
