// `torch.autocast` and `torch.amp.GradScaler`.

#include "binding.h"
#include "kiln/autocast.h"
#include "kiln/grad_scaler.h"
#include "optimizer_object.h"

namespace kiln::repl {
namespace {

class Autocast : public Object {
 public:
  explicit Autocast(const AutocastOptions& options) : options_(options) {}

  std::string type_name() const override { return "autocast"; }
  Entered enter(Interpreter& /*interpreter*/) const override {
    return {std::make_shared<AutocastGuard>(options_)};
  }

 private:
  AutocastOptions options_;
};

DeviceType device_type_of(const Invocation& a) {
  const std::string& name = a.text("device_type");
  if (name != "cpu" && name != "cuda" && !name.starts_with("cuda:"))
    a.refuse("device_type", "'cpu' or 'cuda'");
  return name == "cpu" ? DeviceType::cpu : DeviceType::cuda;
}

Value autocast_for(const Invocation& a, DeviceType type) {
  AutocastOptions options{type, a.optional_dtype(), a.flag("enabled")};
  if (a.has("cache_enabled")) options.cache_enabled = a.flag("cache_enabled");
  return {std::make_shared<const Autocast>(options)};
}

const Family autocasts([] {
  for (const std::string name : {"autocast", "amp.autocast"}) {
    add_binding(name + "(device_type, dtype=None, enabled=True, cache_enabled=None)", function,
                [](const Invocation& a) { return autocast_for(a, device_type_of(a)); });
  }
  add_binding("cuda.amp.autocast(enabled=True, dtype=None, cache_enabled=None)", function,
              [](const Invocation& a) { return autocast_for(a, DeviceType::cuda); });
  add_binding("is_autocast_enabled(device_type='cuda')", function,
              [](const Invocation& a) { return is_autocast_enabled(device_type_of(a)); });
  add_binding("get_autocast_dtype(device_type)", function,
              [](const Invocation& a) { return get_autocast_dtype(device_type_of(a)); });
});

class ScalerObject : public Object {
 public:
  explicit ScalerObject(const amp::GradScalerOptions& options) : scaler(options) {}

  std::string type_name() const override { return "GradScaler"; }
  std::shared_ptr<const Object> rehearsal_copy(
      const std::function<Value(const Value&)>& /*copy*/) const override {
    const auto twin = std::make_shared<const ScalerObject>(scaler.options());
    if (scaler.is_enabled()) twin->scaler.load_state_dict(scaler.state_dict());
    return twin;
  }

  mutable amp::GradScaler scaler;
};

amp::GradScaler& scaler_of(const Invocation& a) {
  return object_argument<ScalerObject>(a, "self", "a GradScaler").scaler;
}

/// As in PyTorch, one for GPUs does nothing on a machine without any. Otherwise it follows the tensors that
/// it scales.
Value make_scaler(const Invocation& a) {
  const bool is_for_gpu = !a.has("device") || str(a.value("device")).starts_with("cuda");
  if (!is_for_gpu && str(a.value("device")) != "cpu") a.refuse("device", "'cpu' or 'cuda'");
  return {std::make_shared<const ScalerObject>(amp::GradScalerOptions{
      a.real("init_scale"), a.real("growth_factor"), a.real("backoff_factor"), a.integer("growth_interval"),
      a.flag("enabled") && (!is_for_gpu || best_device().is_cuda())})};
}

// Signatures have to be literals.
#define SCALING \
  "init_scale=65536.0, growth_factor=2.0, backoff_factor=0.5, growth_interval=2000, enabled=True)"

const Family scalers{
    {"amp.GradScaler(device='cuda', " SCALING, function, [](const Invocation& a) { return make_scaler(a); }},
    {"GradScaler(device='cuda', " SCALING, function, [](const Invocation& a) { return make_scaler(a); }},
    {"cuda.amp.GradScaler(" SCALING, function, [](const Invocation& a) { return make_scaler(a); }},
    {"GradScaler.scale(self, outputs)", global,
     [](const Invocation& a) { return scaler_of(a).scale(a.tensor("outputs")); }},
    {"GradScaler.unscale_(self, optimizer)", global,
     [](const Invocation& a) { scaler_of(a).unscale_(optimizer_argument(a)); }},
    {"GradScaler.step(self, optimizer)", global,
     [](const Invocation& a) { scaler_of(a).step(optimizer_argument(a)); }},
    {"GradScaler.update(self, new_scale=None)", global,
     [](const Invocation& a) { scaler_of(a).update(a.optional_operand("new_scale")); }},
    {"GradScaler.get_scale(self)", global, [](const Invocation& a) { return scaler_of(a).get_scale(); }},
    {"GradScaler.is_enabled(self)", global, [](const Invocation& a) { return scaler_of(a).is_enabled(); }},
    {"GradScaler.state_dict(self)", global,
     [](const Invocation& a) { return dict_of(scaler_of(a).state_dict()); }},
    {"GradScaler.load_state_dict(self, state_dict)", global,
     [](const Invocation& a) {
       scaler_of(a).load_state_dict(named_tensors_argument(a, "state_dict", "a dict of tensors"));
     }},
};

#undef SCALING

}  // namespace
}  // namespace kiln::repl
