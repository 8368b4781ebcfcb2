#include "ops/fusion/checks.h"

#include <algorithm>
#include <cmath>

#include "core/capture.h"
#include "kiln/creation.h"

namespace kiln::ops::fusion {
namespace {

/// The arithmetic that bounds and exponents are usually written with, which is not worth a kernel.
template <class T>
std::optional<T> host_arithmetic(std::string_view name, T a, T b) {
  if (name == "add") return a + b;
  if (name == "sub") return a - b;
  if (name == "mul") return a * b;
  if (name == "neg") return -a;
  if constexpr (std::is_floating_point_v<T>) {
    if (name == "div") return a / b;
    if (name == "pow") return std::pow(a, b);
    if (name == "sqrt") return std::sqrt(a);
    if (name == "abs") return std::fabs(a);
  }
  return std::nullopt;
}

Scalar compute_number(const Elementwise& op, DType dtype, const std::vector<Scalar>& operands) {
  if (op.part.empty() && dtype == float64) {
    if (const auto value =
            host_arithmetic(op.name, operands.front().to<double>(), operands.back().to<double>()))
      return *value;
  } else if (op.part.empty() && dtype == int64 && op.arity() <= 2 && op.coefficients == 0) {
    // Unsigned, to wrap as the kernel does.
    const auto bits = [](Scalar number) { return static_cast<std::uint64_t>(number.to<std::int64_t>()); };
    if (const auto value = host_arithmetic(op.name, bits(operands.front()), bits(operands.back())))
      return static_cast<std::int64_t>(*value);
  }
  const CapturePause pause;
  std::vector<Tensor> tensors;
  for (const Scalar number : operands) {
    const bool is_condition = static_cast<int>(tensors.size()) == op.condition;
    tensors.push_back(tensor(number, {.dtype = is_condition ? bool_ : dtype, .device = Device()}));
  }
  return ops::apply(op, std::vector<Operand>(tensors.begin(), tensors.end())).item();
}

/// The values of the steps that are numbers. The kernel computes its own, so these are worked out only when a
/// check asks.
class StepNumbers {
 public:
  StepNumbers(const Graph& graph, const std::vector<StepType>& types, List<Operand> arguments)
      : graph_(graph), types_(types), arguments_(arguments) {}

  Scalar value(int index) {
    const Step& step = graph_.steps[index];
    if (step.kind == Step::Kind::argument) return arguments_[index].number();
    if (step.kind == Step::Kind::constant) return step.constant;
    if (step.kind == Step::Kind::largest) return largest_of(step, types_);
    if (step.kind == Step::Kind::detach || step.kind == Step::Kind::widen) return value(step.operands[0]);
    computed_.resize(graph_.steps.size());
    std::optional<Scalar>& known = computed_[index];
    if (!known) {
      std::vector<Scalar> operands;
      operands.reserve(step.operands.size());
      for (const int operand : step.operands) operands.push_back(value(operand));
      known = compute_number(*step.operation, types_[index].promoted, operands);
    }
    return *known;
  }

 private:
  const Graph& graph_;
  const std::vector<StepType>& types_;
  List<Operand> arguments_;
  std::vector<std::optional<Scalar>> computed_;
};

class GivenStep : public Given {
 public:
  GivenStep(const Step& step, const OperandType* operand_types, DType dtype, StepNumbers& numbers)
      : Given(step.operation->name, {operand_types, step.operands.size()}, dtype),
        step_(step),
        numbers_(numbers) {}

  std::optional<Scalar> number(int i) const override {
    if (types[i].standing != Standing::number) return std::nullopt;
    return numbers_.value(step_.operands[i]);
  }

 private:
  const Step& step_;
  StepNumbers& numbers_;
};

}  // namespace

std::vector<int> check_types(const Graph& graph, const std::vector<StepType>& types) {
  std::vector<int> now;
  std::vector<int> later;
  for (int index = 0; index < static_cast<int>(graph.steps.size()); ++index) {
    const Step& step = graph.steps[index];
    if (step.kind != Step::Kind::operation || step.operation->check == nullptr) continue;
    const bool varies = std::any_of(step.operands.begin(), step.operands.end(), [&](int operand) {
      return types[operand].type.standing == Standing::number &&
             graph.steps[operand].kind != Step::Kind::constant;
    });
    (varies ? later : now).push_back(index);
  }
  check_call(graph, types, now, {});
  return later;
}

void check_call(const Graph& graph, const std::vector<StepType>& types, std::span<const int> steps,
                List<Operand> arguments) {
  StepNumbers numbers(graph, types, arguments);
  for (const int index : steps) {
    const Step& step = graph.steps[index];
    OperandType operands[max_arity];
    for (std::size_t i = 0; i < step.operands.size(); ++i) {
      operands[i] = types[step.operands[i]].type;
      // Arithmetic on numbers alone is the host language's, in which `1 - flag` is an integer.
      if (types[index].type.standing == Standing::number && operands[i].dtype == bool_)
        operands[i].dtype = int64;
    }
    step.operation->check(GivenStep(step, operands, types[index].promoted, numbers));
  }
}

Scalar number_of(const Graph& graph, const std::vector<StepType>& types, int step, List<Operand> arguments) {
  return StepNumbers(graph, types, arguments).value(step);
}

}  // namespace kiln::ops::fusion
