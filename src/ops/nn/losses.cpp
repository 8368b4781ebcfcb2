// The losses over classes.

#include "ops/nn/losses.h"

#include "core/promotion.h"
#include "kiln/creation.h"
#include "kiln/losses.h"
#include "ops/autocast/autocast.h"
#include "ops/nn/checks.h"
#include "ops/nn/new_rows.h"
#include "ops/reductions/reduction.h"

namespace kiln {
namespace {

using jit::Expr;
using launch::Definition;
using launch::RecipeBuilder;
using ops::Total;
using ops::total_named;
using ops::total_of;

// The negative log-likelihood. Both kernels start with the target, ignore_index and the table of weights,
// which is read only if attribute 1 is set.

Expr target_of(const RecipeBuilder& builder) { return cast(builder.value(0), jit::Type::i64); }

Expr weight_of(const RecipeBuilder& builder, const Expr& counts) {
  if (builder.attribute(1) != 0) return load(builder.table(2), target_of(builder), counts);
  return cast(counts, builder.compute_type());
}

/// Then come the input as a table, the offset of a sample's first class, the classes and their stride. A
/// total's second output is the sum of the weights.
void build_nll(RecipeBuilder& builder) {
  const Expr target = target_of(builder);
  const Expr is_ignored = target == builder.value(1);
  const Expr is_valid =
      require(is_ignored | ((target >= 0) & (target < builder.value(5))), jit::Fault::index_out_of_range);
  const Expr counts = is_valid & ~is_ignored;
  const Expr weight = weight_of(builder, counts);
  const Expr loss = 0 - weight * load(builder.table(3), builder.value(4) + target * builder.value(6), counts);
  if (total_of(builder) == Total::none) return builder.result(loss);
  const jit::Exprs sums = builder.sum({loss, weight});
  builder.result(total_of(builder) == Total::mean ? sums[0] / sums[1] : sums[0]);
  builder.result(sums[1]);
}

/// Then come each element's class, the gradient and, for a mean, the sum of the weights.
void build_nll_backward(RecipeBuilder& builder) {
  const Expr is_target = (target_of(builder) == builder.value(3)) & (target_of(builder) != builder.value(1));
  const Expr grad = total_of(builder) == Total::mean ? builder.value(4) / builder.value(5) : builder.value(4);
  builder.result(where(is_target, -grad * weight_of(builder, is_target), 0));
}

constexpr Definition as_backward(Definition definition) {
  definition.is_backward = true;
  return definition;
}

struct NllKernels {
  Definition forward;
  Definition backward;
};

constexpr NllKernels nll_kernels_named(OpName op) {
  return {launch::define<build_nll>(op), as_backward(launch::define<build_nll_backward>(op))};
}

// Twice, so that a target out of range names the function that was called.
constexpr NllKernels nll_kernels = nll_kernels_named("nll_loss");
constexpr NllKernels cross_entropy_kernels = [] {
  NllKernels kernels = nll_kernels_named("cross_entropy");
  kernels.forward.companions =
      "cross_entropy.rows(table {3}, table {3}, table {3}, table {3}, table {0}, table {3}, "
      "number {compute}) as {3}";
  kernels.backward.companions =
      "cross_entropy.rows.backward(table {2}, table {2}, table {2}, table {2}, table {0}, table {compute}, "
      "number {compute}) as {2}";
  return kernels;
}();

const launch::Registration losses_registration{&nll_kernels.forward, &nll_kernels.backward,
                                               &cross_entropy_kernels.forward,
                                               &cross_entropy_kernels.backward};

/// Checks the input and the weight, and returns the dimension of the classes.
int class_dim_of(OpName op, const Tensor& input, const Tensor& weight) {
  const TensorImpl& self = ops::float_tensor(op, input);
  if (self.rank() == 0) fail(op, "the input must have shape [C] or [N, C, ...], got {}", self.shape);
  const int dim = self.rank() == 1 ? 0 : 1;
  if (weight.defined() && (weight.shape() != Dims(self.shape[dim]) || weight.dtype() != self.dtype)) {
    fail(op, "the weight must be {} of shape [{}], got {} of shape {}", self.dtype, self.shape[dim],
         weight.dtype(), weight.shape());
  }
  return dim;
}

/// A loss whose targets are class indices.
struct Likelihood {
  const NllKernels* kernels;
  int class_dim;
  std::int64_t ignore_index;
  Total total;

  /// Returns the target without a dimension of size 1 that PyTorch allows beside an unbatched input.
  Tensor checked_target(const TensorImpl& input, const Tensor& target, const Tensor& weight) const {
    const OpName op = kernels->forward.name;
    const TensorImpl& classes = impl(target, op);
    if (classes.dtype != int64 && classes.dtype != uint8)
      fail(op, "class indices must be int64, got {}", classes.dtype);
    if (ops::tracks(weight)) fail(op, "the weight has no gradient with class indices; detach it");
    if (input.rank() == 1 && classes.shape == Dims(1)) return target.squeeze(0);
    Dims samples = input.shape;
    samples.erase(class_dim);
    if (classes.shape != samples)
      fail(op, "an input of shape {} needs class indices of shape {}, got {}", input.shape, samples,
           classes.shape);
    return target;
  }

  /// `other` stands in for an absent weight.
  void add_common(launch::Call& call, const Tensor& weight, const Tensor& other) const {
    call.number(ignore_index, int64).table(weight.defined() ? weight : other);
    call.attribute(0, static_cast<int>(total)).attribute(1, weight.defined() ? 1 : 0);
  }

  /// The loss and, unless the total is `none`, the sum of the weights that count.
  std::pair<Tensor, Tensor> run(const Tensor& input, const Tensor& target, const Tensor& given_weight) const {
    const TensorImpl& self = impl(input);
    const Tensor weight = given_weight.defined() ? given_weight.contiguous() : given_weight;
    const Dims& samples = target.shape();
    Dims strides = self.strides;
    strides.erase(class_dim);
    launch::Call call(kernels->forward, self.device);
    add_common(call.input(target), weight, input);
    call.table(input).counter({&samples, &strides});
    call.number(self.shape[class_dim], int64).number(self.strides[class_dim], int64);

    const ops::Reduction all(samples, total == Total::none ? 0 : all_dims(samples.size()), false);
    Tensor loss = all.add_output(call, self.dtype, self.device);
    Tensor weights;
    if (total == Total::none) {
      call.map(samples);
    } else {
      weights = all.add_output(call, compute_dtype(self.dtype), self.device);
      all.run(call);
    }
    if (ops::tracks(input)) {
      ops::record(kernels->forward.name, {input}, {loss}, {target, weight, weights},
                  [*this, shape = self.shape](const ops::Backward& backward) -> ops::Gradients {
                    return {gradient(backward, shape)};
                  });
    }
    return {std::move(loss), std::move(weights)};
  }

  Tensor gradient(const ops::Backward& backward, const Dims& shape) const {
    const Tensor target = backward.saved(0).unsqueeze(class_dim);
    const Tensor grad = total == Total::none ? backward.grad().unsqueeze(class_dim) : backward.grad();
    Dims class_steps = Dims::filled(shape.size(), 0);
    class_steps[class_dim] = 1;
    Tensor result = allocate(kernels->backward.name, shape, grad.dtype(), grad.device());
    launch::Call call(kernels->backward, grad.device());
    add_common(call.input(target), backward.saved(1), grad);
    call.counter({&shape, &class_steps}).input(grad);
    if (total == Total::mean) call.input(backward.saved(2));
    call.output(result).map(shape);
    return result;
  }
};

/// Cross entropy with class indices and no smoothing.
Tensor entropy_of_classes(const Likelihood& likelihood, const Tensor& input, const Tensor& target,
                          const Tensor& weight) {
  constexpr OpName op = "cross_entropy";
  const int dim = likelihood.class_dim;
  const Tensor logits = input.detach().contiguous();
  launch::RowOperands operands{
      .input = logits, .result = {}, .targets = target.contiguous(), .ignore_index = likelihood.ignore_index};
  if (!ops::tracks(input)) {
    // Only each target's log-probability is made, and stands for all of its sample's classes.
    Dims samples = logits.shape();
    samples[dim] = 1;
    operands.result = allocate(op, samples, logits.dtype(), logits.device());
    launch::run_rows(launch::RowOperation::cross_entropy, operands, dim, dim + 1);
    return likelihood.run(operands.result.expand(logits.shape()), target, weight).first;
  }
  // Backward takes the log-probabilities rather than the input, which the caller stays free to overwrite.
  const Tensor logs = logits.log_softmax(dim);
  auto [loss, weights] = likelihood.run(logs, target, weight);
  ops::record(op, {input}, {loss},
              {logs, operands.targets, weight.defined() ? weight.contiguous() : weight,
               likelihood.total == Total::mean ? weights : Tensor()},
              [dim, ignored = likelihood.ignore_index](const ops::Backward& backward) -> ops::Gradients {
                return {ops::new_rows(launch::RowOperation::cross_entropy_backward,
                                      {.input = backward.saved(0),
                                       .result = {},
                                       .grad = backward.grad().contiguous(),
                                       .weight = backward.saved(2),
                                       .targets = backward.saved(1),
                                       .divisor = backward.saved(3),
                                       .ignore_index = ignored},
                                      dim, dim + 1)};
              });
  return std::move(loss);
}

/// Multiplies each class by its weight, if there is one.
Tensor weighted(const Tensor& values, const Tensor& weight, int class_dim) {
  if (!weight.defined()) return values;
  Dims shape = Dims::filled(static_cast<int>(values.dim()), 1);
  shape[class_dim] = weight.numel();
  return values.mul(weight.view(shape));
}

/// Sums in the compute dtype, since the total of half values may overflow where their mean does not.
Tensor sum_of(const Tensor& values, const Dims& dims = {}) {
  return values.sum(dims, false, {compute_dtype(values.dtype())});
}

Tensor entropy_of_probabilities(const Tensor& input, const Tensor& target, const CrossEntropyOptions& options,
                                int class_dim, Total total) {
  constexpr OpName op = "cross_entropy";
  if (!target.is_floating_point())
    fail(op, "a target of the input's shape holds probabilities, so it must be floating-point, got {}",
         target.dtype());
  if (options.ignore_index >= 0)
    fail(op, "ignore_index needs class indices, but the target holds probabilities");
  const double smoothing = options.label_smoothing;
  const auto classes = static_cast<double>(input.size(class_dim));
  const Tensor smoothed = smoothing == 0 ? target : target.mul(1 - smoothing).add(smoothing / classes);
  const Tensor terms = weighted(input.log_softmax(class_dim).mul(smoothed), options.weight, class_dim);
  const double divisor = total == Total::mean ? static_cast<double>(input.numel()) / classes : 1;
  return sum_of(terms, total == Total::none ? Dims(class_dim) : Dims()).div(-divisor).to(terms.dtype());
}

std::pair<Tensor, Tensor> run_nll(const Tensor& given, const Tensor& target, const NllLossOptions& options) {
  constexpr OpName op = "nll_loss";
  const ops::Autocast cast(op, given);
  const Tensor& input = cast(given);
  const Tensor& weight = cast(options.weight);
  const Likelihood likelihood{&nll_kernels, class_dim_of(op, input, weight), options.ignore_index,
                              total_named(op, options.reduction)};
  return likelihood.run(input, likelihood.checked_target(impl(input), target, weight), weight);
}

Tensor run_cross_entropy(const Tensor& input, const Tensor& target, const CrossEntropyOptions& options) {
  constexpr OpName op = "cross_entropy";
  const int class_dim = class_dim_of(op, input, options.weight);
  const Total total = total_named(op, options.reduction);
  const double smoothing = options.label_smoothing;
  ops::check_fraction(op, "label_smoothing", smoothing);
  if (impl(target, op).shape == input.shape())
    return entropy_of_probabilities(input, target, options, class_dim, total);

  const Likelihood likelihood{&cross_entropy_kernels, class_dim, options.ignore_index, total};
  const Tensor classes = likelihood.checked_target(impl(input), target, options.weight);
  if (smoothing == 0) return entropy_of_classes(likelihood, input, classes, options.weight);

  const Tensor logs = input.log_softmax(class_dim);
  const auto [loss, weights] = likelihood.run(logs, classes, options.weight);
  const Tensor is_ignored = classes.to(int64).eq(options.ignore_index);
  Tensor spread = sum_of(weighted(logs, options.weight, class_dim), class_dim).masked_fill(is_ignored, 0);
  if (total != Total::none) spread = spread.sum();
  if (total == Total::mean) spread = spread.div(weights);
  const double share = smoothing / static_cast<double>(input.size(class_dim));
  return loss.mul(1 - smoothing).sub(spread.mul(share).to(loss.dtype()));
}

}  // namespace

Tensor nn::functional::nll_loss(const Tensor& input, const Tensor& target, const NllLossOptions& options) {
  return run_nll(input, target, options).first;
}

std::pair<Tensor, Tensor> ops::nll_loss_with_weight(const Tensor& input, const Tensor& target,
                                                    const NllLossOptions& options) {
  const auto [loss, weights] = run_nll(input, target, options);
  return {loss, weights.defined() ? weights.to(loss.dtype()) : loss.new_zeros({})};
}

Tensor nn::functional::cross_entropy(const Tensor& input, const Tensor& target,
                                     const CrossEntropyOptions& options) {
  const ops::Autocast cast("cross_entropy", input);
  if (!cast.dtype(options.weight)) return run_cross_entropy(cast(input), cast(target), options);
  CrossEntropyOptions with_cast = options;
  with_cast.weight = cast(options.weight);
  return run_cross_entropy(cast(input), cast(target), with_cast);
}

}  // namespace kiln
