// Hooks on gradients.

#include "hooks.h"

#include "binding.h"
#include "interpreter.h"

namespace kiln::repl {
namespace {

class RemovableHandle : public Object {
 public:
  explicit RemovableHandle(HookHandle hook) : handle(std::move(hook)) {}

  std::string type_name() const override { return "RemovableHandle"; }
  std::shared_ptr<const Object> rehearsal_copy(
      const std::function<Value(const Value&)>& /*copy*/) const override {
    return std::make_shared<const RemovableHandle>(HookHandle());
  }

  mutable HookHandle handle;
};

/// Commands share the tensors of an exported model. A command's hook must not act after it, and no other
/// hook may change a variable during it.
std::function<Value(const Tensor&)> hook_argument(const Invocation& a) {
  return [owner = a.interpreter().serial(), hook = callable_argument(a, "hook")](const Tensor& tensor) {
    Interpreter& interpreter = Interpreter::running();
    return interpreter.serial() == owner ? interpreter.call(hook, {{tensor}}) : Value();
  };
}

Value hook_gradient(const Invocation& a) {
  return removable(a.input().register_hook([hook = hook_argument(a)](const Tensor& grad) {
    const Value replaced = hook(grad);
    if (!replaced.is_tensor() && !replaced.is_none())
      throw ValueError("register_hook: a hook must give a tensor or None, got " + summary(replaced));
    return replaced.tensor();
  }));
}

Value hook_leaf(const Invocation& a) {
  return removable(register_post_accumulate_grad_hook(a.input(), hook_argument(a)));
}

const Family hooks{
    {"register_hook(input, hook)", method, [](const Invocation& a) { return hook_gradient(a); }},
    {"register_post_accumulate_grad_hook(input, hook)", method,
     [](const Invocation& a) { return hook_leaf(a); }},
    {"RemovableHandle.remove(self)", global,
     [](const Invocation& a) {
       object_argument<RemovableHandle>(a, "self", "a RemovableHandle").handle.remove();
     }},
};

}  // namespace

Value removable(HookHandle handle) { return {std::make_shared<const RemovableHandle>(std::move(handle))}; }

}  // namespace kiln::repl
