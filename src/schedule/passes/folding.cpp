// Folds a batch norm that uses its running statistics into the weight and the bias of the convolution before
// it. The new ones are recorded as steps, which `compute_constants` then runs once.

#include <algorithm>

#include "kiln/elementwise.h"
#include "launch/steps/convolution_work.h"
#include "launch/steps/image_work.h"
#include "schedule/constants.h"
#include "schedule/order.h"
#include "schedule/passes.h"
#include "schedule/places.h"

namespace kiln::schedule {
namespace {

using Norm = launch::BatchNormWork;
using Convolution = launch::ConvolutionWork;

std::string_view obstacle_to_folding(const Plan& plan, const Order& order, const ConstantPart& constant,
                                     int producer, int consumer) {
  const Step& convolution = plan.steps()[producer];
  const Step& norm = plan.steps()[consumer];
  const Place& sums = convolution.operands[Convolution::result];
  const auto is_known = [&](const Place& place) { return place.is_absent || constant.has(place); };
  if (!is_known(convolution.operands[Convolution::second]) ||
      !is_known(convolution.operands[Convolution::bias]) ||
      !std::all_of(&norm.operands[Norm::weight], &norm.operands[Norm::batches], is_known))
    return "their parameters are not fixed";
  if (!same_elements(sums, norm.operands[Norm::input]) || !order.is_only_for(sums, producer, {consumer}) ||
      !order.is_only_for(norm.operands[Norm::saved], consumer, {}))
    return "other steps need what lies between them";
  // A scaled weight could leave float16's narrow range.
  if (sums.dtype == float16) return "the convolution is in float16";
  if (!order.commutes(convolution, producer, consumer)) return "the steps between them use their operands";
  return {};
}

std::vector<Step> fold(Plan& plan, Step convolution, const Step& norm) {
  launch::Recording& recording = plan.recording;
  const double eps = norm.bare<Norm>()->options.eps;
  std::vector<Step> steps = plan.record(convolution, [&] {
    const auto wide = [&](const Place& place) { return recording.tensor_at(place).to(float64); };
    const auto has = [&](Norm::Operand operand) { return !norm.operands[operand].is_absent; };
    Place& weight = convolution.operands[Convolution::second];
    Place& bias = convolution.operands[Convolution::bias];
    Tensor scale = (wide(norm.operands[Norm::running_var]) + eps).rsqrt();
    if (has(Norm::weight)) scale = scale * wide(norm.operands[Norm::weight]);
    const Tensor mean = wide(norm.operands[Norm::running_mean]);
    Tensor shift = (bias.is_absent ? -mean : wide(bias) - mean) * scale;
    if (has(Norm::bias)) shift = shift + wide(norm.operands[Norm::bias]);
    const DType dtype = weight.dtype;
    const Tensor factors = scale.to(dtype == float64 ? float64 : float32).view({-1, 1, 1, 1});
    weight = recording.place_of((recording.tensor_at(weight) * factors).to(dtype));
    bias = recording.place_of(shift.to(dtype));
  });
  convolution.operands[Convolution::result] = norm.operands[Norm::output];
  steps.push_back(std::move(convolution));
  return steps;
}

}  // namespace

void fold_batch_norms(Plan& plan) {
  const auto is_foldable = [](const Step& step) {
    const Norm* norm = step.bare<Norm>();
    return norm != nullptr && !norm->definition.is_backward && !norm->options.training &&
           !norm->options.relu && step.operands[Norm::other].is_absent &&
           step.operands[Norm::input].buffer != no_buffer;
  };
  if (std::none_of(plan.steps().begin(), plan.steps().end(), is_foldable)) return;
  const Order order(plan);
  const ConstantPart constant(plan);
  std::vector<std::pair<int, std::vector<Step>>> added;
  for (int i = 0; i < plan.step_count(); ++i) {
    const int producer =
        is_foldable(plan.steps()[i]) ? order.last_writer(plan.steps()[i].operands[Norm::input], i) : no_step;
    const auto* work = producer != no_step ? plan.steps()[producer].bare<Convolution>() : nullptr;
    if (work == nullptr || !work->is_forward()) continue;
    if (const std::string_view obstacle = obstacle_to_folding(plan, order, constant, producer, i);
        !obstacle.empty()) {
      plan.note([&] { return fmt::format("did not fold a batch norm: {}", obstacle); });
      continue;
    }
    plan.changed([] { return std::string("folded a batch norm into its convolution"); });
    added.emplace_back(i, fold(plan, plan.steps()[producer], plan.steps()[i]));
    added.emplace_back(producer, std::vector<Step>());
  }
  for (const auto& each : added) plan.steps()[each.first] = {};
  plan.rebuild(std::move(added));
}

}  // namespace kiln::schedule
