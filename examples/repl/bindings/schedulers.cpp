// `torch.optim.lr_scheduler`.

#include "interpreter.h"
#include "kiln/lr_scheduler.h"
#include "operators.h"
#include "optimizer_object.h"

namespace kiln::repl {
namespace {

using Built = std::shared_ptr<optim::LRScheduler>;
using Build = Built (*)(const Invocation&);

class Scheduler : public Subclass {
 public:
  Scheduler(const Invocation& a, Build build) : native(build(a)), call_(a), build_(build) {}

  std::string type_name() const override { return std::string(call_.name); }
  std::string base_name() const override { return "LRScheduler"; }
  std::string class_name() const override { return "torch.optim.lr_scheduler." + type_name(); }
  std::optional<Value> attribute(Interpreter& /*interpreter*/, std::string_view name) const override {
    if (name != "optimizer") return {};
    return call_.arguments.items[0];
  }

  std::shared_ptr<const Object> rehearsal_copy(
      const std::function<Value(const Value&)>& copy) const override {
    SavedCall call = call_;
    for (Value& argument : call.arguments.items) argument = copy(argument);
    const Invocation a = call.again();
    // Making a schedule sets the rates.
    optim::Optimizer& optimizer = optimizer_argument(a);
    std::vector<double> rates(optimizer.group_count());
    for (std::size_t group = 0; group < rates.size(); ++group) rates[group] = optimizer.lr(group);
    const auto twin = std::make_shared<const Scheduler>(a, build_);
    twin->native->load_state_dict(native->state_dict());
    for (std::size_t group = 0; group < rates.size(); ++group) optimizer.set_lr(rates[group], group);
    return twin;
  }

  Built native;

 private:
  SavedCall call_;
  Build build_;
};

Built from_lambdas(const Invocation& a) {
  const Value& given = a.value("lr_lambda");
  std::vector<optim::LambdaLR::Factor> factors;
  for (const Value& each : given.is_sequence() ? given.items() : std::vector{given}) {
    factors.emplace_back([each](std::int64_t epoch) {
      const Value factor = Interpreter::running().call(each, {{epoch}});
      if (!factor.is_number())
        throw ValueError("LambdaLR: lr_lambda must give a number, got " + summary(factor));
      return factor.real();
    });
  }
  return std::make_shared<optim::LambdaLR>(optimizer_argument(a), std::move(factors));
}

Built in_sequence(const Invocation& a) {
  std::vector<optim::SequentialLR::Phase> phases;
  for (const Value& each : iterate(a.value("schedulers"))) {
    if (object_as<Scheduler>(each) == nullptr) a.refuse("schedulers", "a list of schedules");
    phases.emplace_back(object_as<Scheduler>(each)->native);
  }
  return std::make_shared<optim::SequentialLR>(optimizer_argument(a), phases, a.integers("milestones"));
}

Built on_plateau(const Invocation& a) {
  const bool has_list = a.value("min_lr").is_sequence();
  return std::make_shared<optim::ReduceLROnPlateau>(
      optimizer_argument(a),
      optim::ReduceLROnPlateauOptions{a.text("mode"), a.real("factor"), a.integer("patience"),
                                      a.real("threshold"), a.text("threshold_mode"), a.integer("cooldown"),
                                      has_list ? 0 : a.real("min_lr"), a.real("eps"),
                                      has_list ? a.reals("min_lr") : std::vector<double>()});
}

constexpr std::pair<const char*, Build> schedules[] = {
    {"StepLR(optimizer, step_size, gamma=0.1, last_epoch=-1)",
     [](const Invocation& a) -> Built {
       return std::make_shared<optim::StepLR>(optimizer_argument(a), a.integer("step_size"), a.real("gamma"));
     }},
    {"MultiStepLR(optimizer, milestones, gamma=0.1, last_epoch=-1)",
     [](const Invocation& a) -> Built {
       return std::make_shared<optim::MultiStepLR>(optimizer_argument(a), a.integers("milestones"),
                                                   a.real("gamma"));
     }},
    {"ExponentialLR(optimizer, gamma, last_epoch=-1)",
     [](const Invocation& a) -> Built {
       return std::make_shared<optim::ExponentialLR>(optimizer_argument(a), a.real("gamma"));
     }},
    {"CosineAnnealingLR(optimizer, T_max, eta_min=0.0, last_epoch=-1)",
     [](const Invocation& a) -> Built {
       return std::make_shared<optim::CosineAnnealingLR>(optimizer_argument(a), a.integer("T_max"),
                                                         a.real("eta_min"));
     }},
    {"LinearLR(optimizer, start_factor=0.3333333333333333, end_factor=1.0, total_iters=5, last_epoch=-1)",
     [](const Invocation& a) -> Built {
       return std::make_shared<optim::LinearLR>(
           optimizer_argument(a),
           optim::LinearLROptions{a.real("start_factor"), a.real("end_factor"), a.integer("total_iters")});
     }},
    {"ConstantLR(optimizer, factor=0.3333333333333333, total_iters=5, last_epoch=-1)",
     [](const Invocation& a) -> Built {
       return std::make_shared<optim::ConstantLR>(
           optimizer_argument(a), optim::ConstantLROptions{a.real("factor"), a.integer("total_iters")});
     }},
    {"LambdaLR(optimizer, lr_lambda, last_epoch=-1)", from_lambdas},
    {"SequentialLR(optimizer, schedulers, milestones, last_epoch=-1)", in_sequence},
    {"ReduceLROnPlateau(optimizer, mode='min', factor=0.1, patience=10, threshold=0.0001, "
     "threshold_mode='rel', "
     "cooldown=0, min_lr=0, eps=1e-08)",
     on_plateau},
};

const Family constructors([] {
  for (const auto& schedule : schedules) {
    add_binding(std::string("optim.lr_scheduler.") + schedule.first, function,
                [&schedule](const Invocation& a) {
                  require_defaults(a, "last_epoch");
                  return Value(std::make_shared<const Scheduler>(a, schedule.second));
                });
  }
});

optim::LRScheduler& schedule_of(const Invocation& a) {
  return *object_argument<Scheduler>(a, "self", "a schedule").native;
}

Value list_of(const std::vector<double>& rates) {
  return Value::sequence(Type::list, std::vector<Value>(rates.begin(), rates.end()));
}

const Family methods{
    {"LRScheduler.step(self)", global, [](const Invocation& a) { schedule_of(a).step(); }},
    {"ReduceLROnPlateau.step(self, metrics)", global,
     [](const Invocation& a) {
       dynamic_cast<optim::ReduceLROnPlateau&>(schedule_of(a)).step(a.real("metrics"));
     }},
    {"LRScheduler.get_last_lr(self)", global,
     [](const Invocation& a) { return list_of(schedule_of(a).get_last_lr()); }},
    {"LRScheduler.base_lrs(self)", global | attribute,
     [](const Invocation& a) { return list_of(schedule_of(a).base_lrs()); }},
    {"LRScheduler.last_epoch(self)", global | attribute,
     [](const Invocation& a) { return schedule_of(a).last_epoch(); }},
    {"LRScheduler.state_dict(self)", global,
     [](const Invocation& a) { return dict_of(schedule_of(a).state_dict()); }},
    {"LRScheduler.load_state_dict(self, state_dict)", global,
     [](const Invocation& a) {
       schedule_of(a).load_state_dict(named_tensors_argument(a, "state_dict", "a dict of tensors"));
     }},
};

}  // namespace
}  // namespace kiln::repl
