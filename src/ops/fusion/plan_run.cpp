#include "ops/fusion/plan.h"

namespace kiln::ops::fusion {
namespace {

class PlanRun {
 public:
  PlanRun(const Plan& plan, List<Operand> inputs, Destinations* destinations)
      : plan_(plan),
        inputs_(inputs),
        destinations_(destinations),
        stored_(plan.slots - inputs.size()),
        results_(plan.results) {}

  std::vector<Tensor> run() && {
    for (std::size_t i = 0; i < plan_.stages.size();) i += run_stage(i);
    return std::move(results_);
  }

 private:
  struct Stored {
    Tensor tensor;
    Scalar number;
    /// The half type that a float32 tensor stands for.
    DType holds = float32;
  };

  std::vector<Operand> operands_at(std::span<const int> slots) const {
    std::vector<Operand> operands;
    operands.reserve(slots.size());
    for (const std::size_t slot : slots) {
      if (slot < inputs_.size()) {
        operands.push_back(inputs_[slot]);
      } else {
        const Stored& value = stored_[slot - inputs_.size()];
        operands.push_back(value.tensor.defined() ? Operand(value.tensor) : Operand(value.number));
      }
    }
    return operands;
  }

  const Program& program_of(const Stage& stage) const {
    DType held[max_kernel_arguments];
    std::size_t count = 0;
    for (const std::size_t slot : stage.arguments)
      held[count++] = slot < inputs_.size() ? float32 : stored_[slot - inputs_.size()].holds;
    return stage.program->holding({held, count});
  }

  void keep(const Stage& stage, std::size_t output, const Tensor& tensor, DType dtype) {
    if (has_bit(stage.wide, output))
      stored_[stage.outputs[output] - inputs_.size()] = {tensor, {}, held_for(dtype)};
    if (stage.results[output] >= 0)
      results_[stage.results[output]] = tensor.dtype() == dtype ? tensor : tensor.to(dtype);
  }

  /// For the last kernel alone, after which no input is read again.
  Place place_for(const Stage& stage) const {
    if (destinations_ == nullptr || &stage != &plan_.stages.back()) return {};
    return [&](const Outputs& outputs) { return destinations_->place(results_, stage.results, outputs); };
  }

  bool try_joined(const Stage& stage, const Stage& sequel, const Program& program, List<Operand> arguments) {
    const Join& join = *stage.join;
    const Place place = join.kept == 0 ? place_for(sequel) : Place();
    const std::optional<Join::Results> results =
        join.try_run(program, arguments, {stage.closing, stage.wide, false, place ? &place : nullptr},
                     operands_at({sequel.arguments.data(), sequel.arguments.size() - join.totals.size()}));
    if (!results) return false;
    auto next = results->tensors.begin();
    for (std::size_t i = 0; i < stage.outputs.size(); ++i) {
      if (has_bit(join.kept, i)) keep(stage, i, *next++, program.typing_of(arguments).results[i]);
    }
    for (std::size_t i = 0; i < sequel.outputs.size(); ++i)
      keep(sequel, i, *next++, results->sequel->results[i]);
    return true;
  }

  /// Returns how many stages it ran.
  std::size_t run_stage(std::size_t index) {
    const Stage& stage = plan_.stages[index];
    const Program& program = program_of(stage);
    const std::vector<Operand> arguments = operands_at(stage.arguments);
    if (stage.is_number) {
      stored_[stage.outputs[0] - inputs_.size()].number = program.number(arguments);
      return 1;
    }
    if (stage.join && try_joined(stage, plan_.stages[index + 1], program, arguments)) return 2;

    std::optional<NoGradGuard> no_grad;
    if (!stage.gets_gradient) no_grad.emplace();
    const Place place = place_for(stage);
    const std::vector<Tensor> outputs = program.run(
        arguments,
        {stage.closing, stage.wide, plan_.tracks && stage.gets_gradient, place ? &place : nullptr});
    const Typing& typing = program.typing_of(arguments);
    for (std::size_t i = 0; i < outputs.size(); ++i) keep(stage, i, outputs[i], typing.results[i]);
    return 1;
  }

  const Plan& plan_;
  List<Operand> inputs_;
  Destinations* destinations_;
  std::vector<Stored> stored_;
  std::vector<Tensor> results_;
};

}  // namespace

std::vector<Tensor> run_plan(const Plan& plan, List<Operand> inputs, Destinations* destinations) {
  // The commonest call is one kernel on all the inputs, where keeping slots would be much of a small call's
  // time.
  const Stage& first = plan.stages.front();
  if (plan.stages.size() == 1 && first.arguments.size() == inputs.size() && destinations == nullptr)
    return first.program->run(inputs, {first.closing, 0, plan.tracks});
  return PlanRun(plan, inputs, destinations).run();
}

}  // namespace kiln::ops::fusion
