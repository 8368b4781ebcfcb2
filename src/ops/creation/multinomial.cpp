// Drawing indices by their weights. The keys and the sums are float64, so that a weight far below the total
// keeps its chance.

#include "jit/special.h"
#include "kiln/creation.h"
#include "kiln/indexing.h"
#include "ops/creation/philox.h"
#include "ops/nn/checks.h"

namespace kiln {
namespace {

using jit::Expr;

Expr checked_weight(const launch::RecipeBuilder& builder, int argument) {
  const Expr weight = cast(builder.value(argument), jit::Type::f64);
  return where(require((weight >= 0) & is_finite(weight), jit::Fault::invalid_distribution), weight, 0);
}

/// Each index waits an exponential time at the rate of its weight. The greatest keys are the first to arrive.
void build_race(launch::RecipeBuilder& builder) {
  const Expr weight = checked_weight(builder, ops::Draw::argument_count);
  const Expr wait = -log1p(-ops::random_uniform(builder, float64));
  builder.result(where(weight > 0, log(weight) - log(wait), lowest(jit::Type::f64)));
}

/// Takes the winners' keys and indices, and refuses a winner that had no weight.
void build_winners(launch::RecipeBuilder& builder) {
  const Expr had_weight =
      require(builder.value(0) > lowest(jit::Type::f64), jit::Fault::invalid_distribution);
  builder.result(where(had_weight, builder.value(1), 0));
}

void build_weights(launch::RecipeBuilder& builder) { builder.result(checked_weight(builder, 0)); }

/// A uniform point below each row's total.
void build_points(launch::RecipeBuilder& builder) {
  const Expr total = checked_weight(builder, ops::Draw::argument_count);
  const Expr point = total * ops::random_uniform(builder, float64);
  // A subnormal total can round the point up to itself.
  builder.result(where(require(total > 0, jit::Fault::invalid_distribution) & (point < total), point, 0));
}

constexpr launch::Definition race_definition = launch::define<build_race>("multinomial", "race");
constexpr launch::Definition winners_definition = launch::define<build_winners>("multinomial", "winners");
constexpr launch::Definition weights_definition = launch::define<build_weights>("multinomial", "weights");
constexpr launch::Definition points_definition = launch::define<build_points>("multinomial", "points");

const launch::Registration multinomial_registration{&race_definition, &winners_definition,
                                                    &weights_definition, &points_definition};

Tensor draw_doubles(const launch::Definition& definition, const Tensor& input, const Dims& shape,
                    const GeneratorOptions& options) {
  Tensor result = allocate("multinomial", shape, float64, input.device());
  const ops::Draw draw(shape, input.device(), options.generator);
  launch::Call call(definition, input.device());
  draw.add_to(call);
  call.input(input).output(result).map(shape);
  return result;
}

Tensor sample_distinct(const Tensor& input, std::int64_t count, const GeneratorOptions& options) {
  const ValuesIndices best = draw_doubles(race_definition, input, input.shape(), options).topk(count);
  Tensor result = allocate_like(best.indices, int64);
  launch::Call call(winners_definition, input.device());
  call.input(best.values).input(best.indices).output(result).map(result.shape());
  return result;
}

Tensor sample_with_replacement(const Tensor& input, std::int64_t count, const GeneratorOptions& options) {
  const Tensor weights = allocate("multinomial", input.shape(), float64, input.device());
  launch::Call(weights_definition, input.device()).input(input).output(weights).map(input.shape());
  const Tensor sums = weights.cumsum(-1);
  Dims shape = input.shape();
  shape[shape.size() - 1] = count;
  const Tensor points = draw_doubles(points_definition, sums.narrow(-1, -1, 1), shape, options);
  return searchsorted(sums, points, {.right = true});
}

}  // namespace

Tensor multinomial(const Tensor& input, std::int64_t num_samples, bool replacement,
                   const GeneratorOptions& options) {
  constexpr OpName op = "multinomial";
  const TensorImpl& self = ops::float_tensor(op, input);
  if ((self.rank() != 1 && self.rank() != 2) || input.size(-1) == 0)
    fail(op, "the weights must have shape [C] or [N, C] with at least one class, got {}", self.shape);
  if (num_samples < 1) fail(op, "num_samples must be positive, got {}", num_samples);
  if (replacement) return sample_with_replacement(input, num_samples, options);
  if (num_samples > input.size(-1))
    fail(op, "cannot draw {} of {} classes without replacement", num_samples, input.size(-1));
  return sample_distinct(input, num_samples, options);
}

}  // namespace kiln
