// `with torch.no_grad():` and its kin. The statement itself knows `set_grad_enabled`.

#include <memory>
#include <string>

#include "binding.h"
#include "kiln/autograd.h"

namespace kiln::repl {
namespace {

class GradMode : public Object {
 public:
  GradMode(std::string_view name, bool records) : name_(name), records_(records) {}

  std::string type_name() const override { return name_; }
  std::string class_name() const override { return "torch.autograd.grad_mode." + name_; }
  Entered enter(Interpreter& /*interpreter*/) const override {
    return {std::make_shared<GradModeGuard>(records_)};
  }

 private:
  std::string name_;
  bool records_;
};

Value grad_mode(const Invocation& a, bool records) {
  return {std::make_shared<const GradMode>(a.name(), records)};
}

const Family grad_modes{
    {"no_grad()", function, [](const Invocation& a) { return grad_mode(a, false); }},
    {"autograd.no_grad()", function, [](const Invocation& a) { return grad_mode(a, false); }},
    {"enable_grad()", function, [](const Invocation& a) { return grad_mode(a, true); }},
    {"inference_mode(mode=True)", function,
     [](const Invocation& a) { return grad_mode(a, !a.flag("mode")); }},
};

}  // namespace
}  // namespace kiln::repl
