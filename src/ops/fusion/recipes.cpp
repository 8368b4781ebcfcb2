#include "ops/fusion/recipes.h"

#include "core/layout.h"
#include "jit/variant.h"
#include "ops/elementwise/pow.h"

namespace kiln::ops::fusion {
namespace {

using launch::RecipeBuilder;

/// Every step of a graph as an expression.
class Evaluation {
 public:
  /// The graph's arguments are the builder's from `first` on, and then the `totals`.
  Evaluation(const RecipeBuilder& builder, const Graph& graph, int first = 0,
             int attribute = zero_dim_attribute, const Exprs& totals = {})
      : graph_(graph) {
    const Mask zero_dim = builder.attribute(attribute);
    std::vector<OperandType> arguments;
    for (int i = 0; i + std::ssize(totals) < graph.arity; ++i) {
      arguments.push_back(argument_type(builder.role(first + i), builder.dtype(first + i), zero_dim, i));
      values_.push_back(builder.value(first + i));
    }
    for (const Expr& total : totals) {
      const int i = static_cast<int>(arguments.size());
      arguments.push_back(argument_type(launch::Role::input, launch::dtype_of(total.type()), zero_dim, i));
      values_.push_back(total);
    }
    types_ = infer_types(graph, arguments);
    for (int i = graph.arity; i < static_cast<int>(graph.steps.size()); ++i) values_.push_back(evaluate(i));
  }

  const Expr& value(int step) const { return values_[step]; }
  const std::vector<StepType>& types() const { return types_; }

  /// Adds a step's gradient to those of its operands.
  void propagate(int index, Exprs& grads) const {
    const Step& step = graph_.steps[index];
    if (step.kind == Step::Kind::cast || step.kind == Step::Kind::widen)
      add_to(grads, step.operands[0], grads[index]);
    if (step.kind != Step::Kind::operation || !is_floating_point(types_[index].promoted)) return;
    const Exprs parts = differentiate(operation_of(step), grads[index], operands_of(index), values_[index]);
    for (std::size_t i = 0; i < parts.size(); ++i) {
      if (parts[i].defined()) add_to(grads, step.operands[i], parts[i]);
    }
  }

  void add_to(Exprs& grads, int step, const Expr& grad) const {
    if (!is_float(values_[step].type())) return;
    const Expr part = cast(grad, values_[step].type());
    grads[step] = grads[step].defined() ? grads[step] + part : part;
  }

 private:
  const Elementwise& operation_of(const Step& step) const {
    if (step.operation->name != "pow") return *step.operation;
    const Step& exponent = graph_.steps[step.operands[1]];
    return exponent.kind == Step::Kind::constant ? pow_for(exponent.constant) : *step.operation;
  }

  Exprs operands_of(int index) const {
    const Step& step = graph_.steps[index];
    const jit::Type computed = launch::type_of(compute_dtype(types_[index].promoted));
    Exprs operands;
    for (const int operand : step.operands) {
      // Writing a constant in the type that uses it keeps doubles out of float32 source.
      const Step& source = graph_.steps[operand];
      const bool is_plain = source.kind == Step::Kind::constant && is_float(computed);
      operands.push_back(is_plain ? constant(source.constant.to<double>(), computed) : values_[operand]);
    }
    return convert_operands(*step.operation, types_[index].promoted, std::move(operands));
  }

  Expr apply_step(const Step& step, const Exprs& operands) const {
    Expr value = operation_of(step).formula(operands);
    if (step.operation->name != "pow" || !is_float(value.type())) return value;
    const int exponent = step.operands[1];
    if (types_[exponent].type.standing != Standing::number ||
        graph_.steps[exponent].kind == Step::Kind::constant)
      return value;
    // Eager code looks at the number, and a root differs from the power at -0 and -inf.
    for (const double quick : quick_exponents)
      value = where(operands[1] == quick, pow_for(quick).formula(operands), value);
    return value;
  }

  Expr evaluate(int index) const {
    const Step& step = graph_.steps[index];
    if (step.kind == Step::Kind::operation) return apply_step(step, operands_of(index));
    if (step.kind == Step::Kind::largest) return constant(largest_of(step, types_), jit::Type::f64);
    if (step.kind == Step::Kind::cast) return cast(values_[step.operands[0]], launch::type_of(step.dtype));
    if (step.kind == Step::Kind::widen && types_[index].type.dtype == float32)
      return cast(values_[step.operands[0]], jit::Type::f32);
    if (step.kind == Step::Kind::detach || step.kind == Step::Kind::widen) return values_[step.operands[0]];
    if (step.constant.is_floating_point()) return constant(step.constant.to<double>(), jit::Type::f64);
    return integer_constant(step.constant.to<std::int64_t>(), launch::type_of(step.constant.dtype()));
  }

  const Graph& graph_;
  std::vector<StepType> types_;
  Exprs values_;
};

/// Makes the recipe the graph's reduction, and returns its results.
Exprs reduce_graph(RecipeBuilder& builder, const Graph& graph) {
  const Evaluation evaluation(builder, graph);
  jit::Reduction reduction;
  Exprs totals;
  for (const Result& result : graph.results) {
    const jit::Type type = launch::type_of(compute_dtype(result_dtype(result, evaluation.types())));
    const Expr a = left_accumulator(reduction.map.size(), type);
    const Expr b = right_accumulator(reduction.map.size(), type);
    reduction.map.push_back(cast(evaluation.value(result.step), type));
    if (result.closing == Closing::amax || result.closing == Closing::amin) {
      reduction.identity.push_back(result.closing == Closing::amax ? lowest(type) : highest(type));
      reduction.combine.push_back(result.closing == Closing::amax ? maximum(a, b) : minimum(a, b));
    } else {
      reduction.identity.push_back(constant(0, type));
      reduction.combine.push_back(a + b);
    }
    totals.push_back(result.closing == Closing::mean ? a / cast(builder.value(graph.arity), type) : a);
  }
  builder.recipe().family = jit::reduce_family;
  builder.recipe().reduction = std::move(reduction);
  return totals;
}

Exprs wanted_gradients(const RecipeBuilder& builder, const Graph& graph) {
  const Evaluation evaluation(builder, graph);
  Exprs grads(graph.steps.size());
  int next = graph.arity + (graph.reduces() ? 1 : 0);
  for (std::size_t i = 0; i < graph.results.size(); ++i) {
    if (!has_bit(builder.attribute(given_attribute), i)) continue;
    const Expr grad = builder.value(next++);
    const bool is_mean = graph.results[i].closing == Closing::mean;
    evaluation.add_to(grads, graph.results[i].step,
                      is_mean ? grad / cast(builder.value(graph.arity), grad.type()) : grad);
  }
  for (int step = static_cast<int>(graph.steps.size()) - 1; step >= graph.arity; --step) {
    if (grads[step].defined()) evaluation.propagate(step, grads);
  }
  Exprs wanted;
  for (int i = 0; i < graph.arity; ++i) {
    if (has_bit(builder.attribute(wanted_attribute), i))
      wanted.push_back(grads[i].defined() ? grads[i] : constant(0, evaluation.value(i).type()));
  }
  return wanted;
}

}  // namespace

DType result_dtype(const Result& result, const std::vector<StepType>& types) {
  const OperandType type = types[result.step].type;
  const DType dtype = type.standing == Standing::number ? default_dtype_for(type.dtype) : type.dtype;
  if (is_floating_point(dtype)) return dtype;
  if (result.closing == Closing::mean)
    fail("mean", "expected a floating-point dtype, got {}; convert the input", dtype);
  return result.closing == Closing::sum ? int64 : dtype;
}

OperandType argument_type(launch::Role role, DType dtype, Mask zero_dim, int i) {
  if (role == launch::Role::number) return {dtype, Standing::number};
  return {dtype, has_bit(zero_dim, i) ? Standing::zero_dim : Standing::dimensioned};
}

void build_fused_forward(RecipeBuilder& builder, const void* data) {
  const auto& graph = *static_cast<const Graph*>(data);
  if (graph.reduces()) {
    for (const Expr& total : reduce_graph(builder, graph)) builder.result(total);
    return;
  }
  const Evaluation evaluation(builder, graph);
  for (const Result& result : graph.results) builder.result(evaluation.value(result.step));
}

void build_fused_backward(RecipeBuilder& builder, const void* data) {
  for (const Expr& grad : wanted_gradients(builder, *static_cast<const Graph*>(data))) builder.result(grad);
}

void build_summing_backward(RecipeBuilder& builder, const void* data) {
  for (const Expr& sum : builder.sum(wanted_gradients(builder, *static_cast<const Graph*>(data))))
    builder.result(sum);
}

void build_joined(RecipeBuilder& builder, const void* data) {
  const auto& graphs = *static_cast<const JoinedGraphs*>(data);
  const Exprs results = reduce_graph(builder, graphs.reduction);
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (has_bit(builder.attribute(kept_attribute), i)) builder.result(results[i]);
  }
  Exprs totals;
  for (const int total : graphs.totals) totals.push_back(results[total]);
  const Evaluation sequel(builder, graphs.sequel, graphs.reduction.arity + 1, sequel_zero_dim_attribute,
                          totals);
  for (const Result& result : graphs.sequel.results) builder.result(sequel.value(result.step));
}

}  // namespace kiln::ops::fusion
