// The losses that compare each element with its target. Each is one kernel, its total included.

#include "jit/special.h"
#include "kiln/losses.h"
#include "ops/autocast/autocast.h"
#include "ops/elementwise/elementwise.h"
#include "ops/elementwise/operands.h"
#include "ops/nn/losses.h"
#include "ops/reductions/reduction.h"

namespace kiln {
namespace ops {
namespace {

void build_loss(launch::RecipeBuilder& builder, const void* data);
void build_loss_backward(launch::RecipeBuilder& builder, const void* data);

/// The operands are the input, the target, and any weights or numbers.
struct PointwiseLoss {
  std::string_view name;
  std::string_view part{};
  Formula<Expr> term;
  /// Takes the term's gradient and the operands.
  Formula<Exprs> derivative;
  /// The derivative gives only the input's gradient, and the target's is the negative of that.
  bool is_of_difference = false;

  launch::Definition forward{.name = name, .part = part, .build = build_loss, .data = this};
  launch::Definition backward{
      .name = name, .part = part, .build = build_loss_backward, .data = this, .is_backward = true};
};

// Both kernels take the operands, then the divisor. Backward then takes the gradient, and writes the input's
// and those of the operands in its attribute's mask.

Exprs loss_operands(const launch::RecipeBuilder& builder, const PointwiseLoss& loss) {
  Exprs operands;
  for (int i = 0; i < loss.term.arity(); ++i) operands.push_back(builder.promoted_value(i));
  return operands;
}

void build_loss(launch::RecipeBuilder& builder, const void* data) {
  const auto& loss = *static_cast<const PointwiseLoss*>(data);
  const Expr term = loss.term(loss_operands(builder, loss));
  if (total_of(builder) == Total::none) return builder.result(term);
  // The second sum serves where the first overflows and the mean does not.
  constexpr double headroom = 0x1p40;
  const Exprs sums = builder.sum({term, where(abs(term) < 1, 0, term) * (1 / headroom)});
  const Expr divisor = builder.value(loss.term.arity());
  builder.result(where(is_finite(sums[0]), sums[0] / divisor, sums[1] / divisor * headroom));
}

void build_loss_backward(launch::RecipeBuilder& builder, const void* data) {
  const auto& loss = *static_cast<const PointwiseLoss*>(data);
  const int arity = loss.term.arity();
  Exprs arguments = loss_operands(builder, loss);
  arguments.insert(arguments.begin(), builder.value(arity + 1) * (1 / builder.value(arity)));
  const Exprs grads = loss.derivative(arguments);
  for (int i = 0; i < static_cast<int>(grads.size()); ++i) {
    if (i == 0 || has_dim(builder.attribute(0), i)) builder.result(grads[i]);
  }
}

constinit const PointwiseLoss squared_loss{
    .name = "mse_loss",
    .term = [](X x, X target) { return (x - target) * (x - target); },
    .derivative = [](X grad, X x, X target) { return (x - target) * (2 * grad); },
    .is_of_difference = true,
};

constinit const PointwiseLoss absolute_loss{
    .name = "l1_loss",
    .term = [](X x, X target) { return abs(x - target); },
    .derivative = [](X grad, X x, X target) { return grad * sign(x - target); },
    .is_of_difference = true,
};

constinit const PointwiseLoss smooth_absolute_loss{
    .name = "smooth_l1_loss",
    .term =
        [](X x, X target, X beta) {
          const Expr gap = abs(x - target);
          return where(gap < beta, 0.5 * gap * (gap / beta), gap - 0.5 * beta);
        },
    .derivative =
        [](X grad, X x, X target, X beta) {
          return grad * where(abs(x - target) >= beta, sign(x - target), (x - target) / beta);
        },
    .is_of_difference = true,
};

constinit const PointwiseLoss hubers_loss{
    .name = "huber_loss",
    .term =
        [](X x, X target, X delta) {
          const Expr gap = abs(x - target);
          return where(gap < delta, 0.5 * gap * gap, delta * (gap - 0.5 * delta));
        },
    .derivative = [](X grad, X x, X target,
                     X delta) { return grad * minimum(maximum(x - target, -delta), delta); },
    .is_of_difference = true,
};

// As in PyTorch, a sure and wrong prediction has a finite loss and a finite gradient.
constexpr double lowest_log = -100;
constexpr double least_variance = 1e-12;

Expr surprise(X p) { return -maximum(log(p), lowest_log); }
Expr surprise_of_opposite(X p) { return -maximum(log1p(-p), lowest_log); }
Expr binary_entropy(X p, X target) { return target * surprise(p) + (1 - target) * surprise_of_opposite(p); }

constinit const PointwiseLoss binary_loss{
    .name = "binary_cross_entropy",
    .term =
        [](X p, X target, X weight) {
          const Expr is_valid = (p >= 0) & (p <= 1) & (target >= 0) & (target <= 1);
          return where(require(is_valid, jit::Fault::not_a_probability), weight * binary_entropy(p, target),
                       0);
        },
    .derivative =
        [](X grad, X p, X target, X weight) {
          return Exprs{grad * weight * (p - target) / maximum((1 - p) * p, least_variance),
                       grad * weight * (surprise(p) - surprise_of_opposite(p)),
                       grad * binary_entropy(p, target)};
        },
};

// Each class has its own term, so that the small loss of a sure and right prediction keeps its digits.
Expr logit_entropy(X x, X target, X pos_weight) {
  return pos_weight * target * log1p_exp(-x) + (1 - target) * log1p_exp(x);
}

constinit const PointwiseLoss logit_loss{
    .name = "binary_cross_entropy_with_logits",
    .term = [](X x, X target, X weight,
               X pos_weight) { return weight * logit_entropy(x, target, pos_weight); },
    .derivative =
        [](X grad, X x, X target, X weight, X pos_weight) {
          return Exprs{grad * weight * ((1 - target) * logistic(x) - pos_weight * target * logistic(-x)),
                       grad * weight * (pos_weight * log1p_exp(-x) - log1p_exp(x)),
                       grad * logit_entropy(x, target, pos_weight), grad * weight * target * log1p_exp(-x)};
        },
};

constinit const PointwiseLoss divergence_loss{
    .name = "kl_div",
    .term = [](X x, X target) { return target * (log(where(target == 0, 1, target)) - x); },
    .derivative =
        [](X grad, X x, X target) {
          return Exprs{-grad * target, grad * (log(target) + 1 - x)};
        },
};

constinit const PointwiseLoss log_divergence_loss{
    .name = "kl_div",
    .part = "log_target",
    .term = [](X x, X target) { return exp(target) * (target - x); },
    .derivative =
        [](X grad, X x, X target) {
          return Exprs{-grad * exp(target), grad * exp(target) * (target - x + 1)};
        },
};

const launch::Registration pointwise_losses_registration{
    &squared_loss.forward,        &squared_loss.backward,        &absolute_loss.forward,
    &absolute_loss.backward,      &smooth_absolute_loss.forward, &smooth_absolute_loss.backward,
    &hubers_loss.forward,         &hubers_loss.backward,         &binary_loss.forward,
    &binary_loss.backward,        &logit_loss.forward,           &logit_loss.backward,
    &divergence_loss.forward,     &divergence_loss.backward,     &log_divergence_loss.forward,
    &log_divergence_loss.backward};

void add_loss_arguments(launch::Call& call, List<Operand> operands, std::int64_t divisor, DType dtype) {
  for (const Operand& operand : operands) call.operand(operand, compute_dtype(dtype));
  call.number(divisor, compute_dtype(dtype));
}

struct LossDerivative {
  const PointwiseLoss* loss;
  std::vector<Scalar> numbers;
  std::int64_t divisor;

  Gradients operator()(const Backward& backward) const {
    std::vector<Operand> operands(numbers.begin(), numbers.end());
    for (std::size_t i = 0; i < operands.size(); ++i) {
      if (backward.saved(i).defined()) operands[i] = backward.saved(i);
    }
    const Meeting meeting(loss->name, operands);
    const DType dtype = backward.grad().dtype();
    launch::Call call(loss->backward, meeting.device());
    add_loss_arguments(call, operands, divisor, dtype);
    call.input(backward.grad());
    Gradients grads(operands.size());
    int others = 0;
    for (std::size_t i = 0; i < grads.size(); ++i) {
      if (i != 0 && (loss->is_of_difference || !backward.needs(i))) continue;
      grads[i] = allocate_strided(meeting.shape(), meeting.result_strides(), dtype, meeting.device());
      call.output(grads[i]);
      if (i != 0) others |= 1 << i;
    }
    call.attribute(0, others).map(meeting.shape());
    if (loss->is_of_difference && backward.needs(1)) grads[1] = grads[0].neg();
    return grads;
  }
};

/// A sum is divided by `batch`.
Tensor run_loss(const PointwiseLoss& loss, List<Operand> given, Total total, std::int64_t batch = 1) {
  const Autocast cast(loss.name, given);
  const List<Operand> operands = cast(given);
  const Meeting meeting(loss.name, operands);
  const Device device = meeting.device();
  if (meeting.has_cpu_scalars()) {
    std::vector<Tensor> moved;
    return run_loss(loss, on_device(operands, device, moved), total, batch);
  }
  const OperandType input = type_of(loss.name, operands[0]);
  const OperandType target = type_of(loss.name, operands[1]);
  Promoter promoter;
  promoter.add(input);
  promoter.add(target);
  const DType dtype = promoter.result();
  if (!is_floating_point(dtype))
    fail(loss.name, "expected a floating-point dtype, got {} and {}", input.dtype, target.dtype);

  const Dims& shape = meeting.shape();
  const std::int64_t divisor = total == Total::mean ? product(shape) : batch;
  launch::Call call(loss.forward, device);
  add_loss_arguments(call, operands, divisor, dtype);
  Tensor result;
  if (total == Total::none) {
    result = allocate_strided(shape, meeting.result_strides(), dtype, device);
    call.output(result).map(shape);
  } else {
    const Reduction all(shape, all_dims(shape.size()), false);
    result = all.add_output(call.attribute(0, static_cast<int>(Total::sum)), dtype, device);
    all.run(call);
  }
  if (!meeting.needs_grad() || !is_grad_enabled()) return result;

  LossDerivative derivative{&loss, {}, divisor};
  std::vector<Tensor> inputs;
  for (const Operand& operand : operands) {
    inputs.push_back(operand.is_tensor() ? operand.tensor() : Tensor());
    derivative.numbers.push_back(operand.number());
  }
  record(loss.name, inputs, {result}, inputs, std::move(derivative));
  return result;
}

Tensor run_loss(const PointwiseLoss& loss, List<Operand> operands, std::string_view reduction) {
  return run_loss(loss, operands, total_named(loss.name, reduction));
}

void check_binary_target(OpName op, const Tensor& input, const Tensor& target) {
  if (impl(input, op).shape != impl(target, op).shape)
    fail(op, "the target must have the input's shape {}, got {}", input.shape(), target.shape());
}

/// The weight, or 1 if there is none.
Operand weight_operand(OpName op, std::string_view parameter, const Tensor& weight, const Tensor& input) {
  if (!weight.defined()) return 1;
  if (!broadcasts_to(weight.shape(), input.shape()))
    fail(op, "{} of shape {} does not broadcast to the input's {}", parameter, weight.shape(), input.shape());
  return weight;
}

}  // namespace
}  // namespace ops

Tensor nn::functional::mse_loss(const Tensor& input, const Tensor& target, const LossOptions& options) {
  return run_loss(ops::squared_loss, {input, target}, options.reduction);
}

Tensor nn::functional::l1_loss(const Tensor& input, const Tensor& target, const LossOptions& options) {
  return run_loss(ops::absolute_loss, {input, target}, options.reduction);
}

Tensor nn::functional::smooth_l1_loss(const Tensor& input, const Tensor& target,
                                      const SmoothL1LossOptions& options) {
  if (!(options.beta >= 0)) fail("smooth_l1_loss", "beta cannot be negative, got {}", options.beta);
  return run_loss(ops::smooth_absolute_loss, {input, target, options.beta}, options.reduction);
}

Tensor nn::functional::huber_loss(const Tensor& input, const Tensor& target,
                                  const HuberLossOptions& options) {
  if (!(options.delta > 0)) fail("huber_loss", "delta must be positive, got {}", options.delta);
  return run_loss(ops::hubers_loss, {input, target, options.delta}, options.reduction);
}

Tensor nn::functional::binary_cross_entropy(const Tensor& input, const Tensor& target,
                                            const BinaryCrossEntropyOptions& options) {
  const OpName op = ops::binary_loss.name;
  ops::check_binary_target(op, input, target);
  const ops::Autocast cast(op, input);
  if (cast.dtype(target).value_or(target.dtype()) != cast.dtype(input).value_or(input.dtype()))
    fail(op, "the target must have the input's dtype {}, got {}", input.dtype(), target.dtype());
  return run_loss(ops::binary_loss,
                  {cast(input), cast(target), ops::weight_operand(op, "weight", options.weight, input)},
                  options.reduction);
}

Tensor nn::functional::binary_cross_entropy_with_logits(const Tensor& input, const Tensor& target,
                                                        const BinaryCrossEntropyWithLogitsOptions& options) {
  const OpName op = ops::logit_loss.name;
  ops::check_binary_target(op, input, target);
  return run_loss(ops::logit_loss,
                  {input, target, ops::weight_operand(op, "weight", options.weight, input),
                   ops::weight_operand(op, "pos_weight", options.pos_weight, input)},
                  options.reduction);
}

Tensor nn::functional::kl_div(const Tensor& input, const Tensor& target, const KlDivOptions& options) {
  constexpr OpName op = "kl_div";
  if (!is_floating_point(impl(input, op).dtype) || !is_floating_point(impl(target, op).dtype))
    fail(op, "expected floating-point dtypes, got {} and {}", input.dtype(), target.dtype());
  const auto& loss = options.log_target ? ops::log_divergence_loss : ops::divergence_loss;
  if (options.reduction != "batchmean") return run_loss(loss, {input, target}, options.reduction);
  return run_loss(loss, {input, target}, ops::Total::sum, size_at(input.shape(), 0));
}

}  // namespace kiln
