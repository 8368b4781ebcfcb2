#include "kiln/autograd.h"

#include "binding.h"
#include "operators.h"

namespace kiln::repl {
namespace {

class GradFunction : public Object {
 public:
  explicit GradFunction(std::string name) : name_(std::move(name)) {}
  std::string type_name() const override { return name_; }

 private:
  std::string name_;
};

Value grad_function(const Tensor& tensor) {
  if (tensor.is_leaf()) return {};
  return {std::make_shared<const GradFunction>(tensor.grad_fn_name())};
}

bool retains_graph(const Call& a) {
  if (a.flag("create_graph")) a.refuse("create_graph", "False, because there are no higher derivatives");
  return is_true(a.value("retain_graph"));
}

const Family gradients{
    {"requires_grad(input)", method | attribute, [](const Call& a) { return a.input().requires_grad(); }},
    {"requires_grad=(input, value)", method,
     [](const Call& a) { a.input().requires_grad_(a.flag("value")); }},
    {"requires_grad_(input, requires_grad=True)", method,
     [](const Call& a) { return a.input().requires_grad_(a.flag("requires_grad")); }},
    {"is_leaf(input)", method | attribute, [](const Call& a) { return a.input().is_leaf(); }},
    {"grad(input)", method | attribute, [](const Call& a) { return a.input().grad(); }},
    {"grad=(input, value)", method, [](const Call& a) { a.input().set_grad(a.optional_tensor("value")); }},
    {"grad_fn(input)", method | attribute, [](const Call& a) { return grad_function(a.input()); }},
    {"data(input)", method | attribute, [](const Call& a) { return a.input().detach(); }},
    // `w.data -= step` changes the elements in place, and then assigns the same view back.
    {"data=(input, value)", method,
     [](const Call& a) {
       const Tensor& value = a.tensor("value");
       const bool is_same_view = value.data_ptr() == a.input().data_ptr() &&
                                 value.dtype() == a.input().dtype() && value.shape() == a.input().shape() &&
                                 value.stride() == a.input().stride();
       if (!is_same_view) throw ValueError("data: the storage cannot be replaced; use data.copy_(value)");
     }},
    {"backward(input, gradient=None, retain_graph=None, create_graph=False)", method,
     [](const Call& a) { a.input().backward(a.optional_tensor("gradient"), retains_graph(a)); }},
    {"autograd.grad(outputs, inputs, grad_outputs=None, retain_graph=None, create_graph=False, *, "
     "allow_unused=None)",
     function,
     [](const Call& a) {
       return autograd::grad(a.tensors("outputs"), a.tensors("inputs"), a.tensors("grad_outputs", true),
                             retains_graph(a), is_true(a.value("allow_unused")));
     }},
    {"set_grad_enabled(mode)", function, [](const Call& a) { set_grad_enabled(a.flag("mode")); }},
    {"is_grad_enabled()", function, [](const Call&) { return is_grad_enabled(); }},
};

}  // namespace
}  // namespace kiln::repl
