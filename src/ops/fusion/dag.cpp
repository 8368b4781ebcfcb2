#include "ops/fusion/dag.h"

#include <algorithm>

#include "core/element.h"

namespace kiln::ops::fusion {
namespace {

StepType operation_type(const Step& step, const std::vector<StepType>& earlier) {
  std::vector<OperandType> operands;
  Standing standing = Standing::number;
  for (const int operand : step.operands) {
    operands.push_back(earlier[operand].type);
    standing = std::max(standing, operands.back().standing);
  }
  ResolvedTypes types = resolve_types(*step.operation, step.operation->name, operands);
  // Arithmetic on numbers alone is the host language's: it gives a number, in double precision.
  if (standing == Standing::number && types.promoted == float32) types.promoted = float64;
  if (standing == Standing::number && types.result == float32) types.result = float64;
  return {{types.result, standing}, types.promoted};
}

/// Lists the steps that `index` needs, itself included, each after its operands.
void list_needed(const std::vector<Step>& steps, int index, std::vector<bool>& is_listed,
                 std::vector<int>& order) {
  if (is_listed[index]) return;
  is_listed[index] = true;
  for (const int operand : steps[index].operands) list_needed(steps, operand, is_listed, order);
  order.push_back(index);
}

}  // namespace

bool Graph::finds_extremes() const {
  return std::any_of(results.begin(), results.end(), [](const Result& result) {
    return result.closing == Closing::amax || result.closing == Closing::amin;
  });
}

Excerpt excerpt(const std::vector<Step>& steps, std::span<const Result> results) {
  std::vector<bool> is_listed(steps.size());
  std::vector<int> order;
  for (const Result& result : results) list_needed(steps, result.step, is_listed, order);
  const auto operations = std::stable_partition(
      order.begin(), order.end(), [&](int index) { return steps[index].kind == Step::Kind::argument; });
  std::sort(order.begin(), operations);

  Excerpt part{{}, {order.begin(), operations}};
  part.graph.arity = static_cast<int>(part.arguments.size());
  std::vector<int> places(steps.size());
  for (const int index : order) {
    places[index] = static_cast<int>(part.graph.steps.size());
    for (int& operand : part.graph.steps.emplace_back(steps[index]).operands) operand = places[operand];
  }
  for (const Result& result : results) part.graph.results.push_back({places[result.step], result.closing});
  return part;
}

double largest_of(const Step& step, const std::vector<StepType>& types) {
  const DType dtype = types[step.operands[0]].type.dtype;
  return is_floating_point(dtype) ? largest_finite(dtype) : 0;
}

std::vector<StepType> infer_types(const Graph& graph, std::span<const OperandType> arguments) {
  std::vector<StepType> types;
  for (const Step& step : graph.steps) {
    switch (step.kind) {
      case Step::Kind::argument:
        types.push_back({arguments[types.size()]});
        if (step.dtype == float32) break;
        if (types.back().type.dtype != float32) fail(fuse_op, "only float32 can hold {} values", step.dtype);
        types.back().type.dtype = step.dtype;
        break;
      case Step::Kind::constant:
        types.push_back({{step.constant.dtype(), Standing::number}});
        break;
      case Step::Kind::operation:
        types.push_back(operation_type(step, types));
        break;
      case Step::Kind::cast:
        types.push_back({{step.dtype, std::max(types[step.operands[0]].type.standing, Standing::zero_dim)}});
        break;
      case Step::Kind::detach:
        types.push_back({types[step.operands[0]].type});
        break;
      case Step::Kind::widen: {
        const OperandType given = types[step.operands[0]].type;
        types.push_back(
            {{is_floating_point(given.dtype) ? compute_dtype(given.dtype) : given.dtype, given.standing}});
        break;
      }
      case Step::Kind::largest:
        types.push_back({{float64, Standing::number}});
        break;
    }
  }
  return types;
}

}  // namespace kiln::ops::fusion
