// Sums and means that pass over NaN.

#include "core/promotion.h"
#include "kiln/elementwise.h"
#include "kiln/reductions.h"
#include "ops/reductions/reduction.h"

namespace kiln {
namespace ops {
namespace {

using jit::Expr;
using launch::RecipeBuilder;

/// The input in the result's dtype, with 0 for NaN.
Expr without_nan(const RecipeBuilder& builder) {
  const Expr x = builder.value(0);
  return converted_input(builder, where(is_nan(x), 0, x));
}

void build_nansum(RecipeBuilder& builder) { builder.result(builder.sum({without_nan(builder)})[0]); }

void build_nanmean(RecipeBuilder& builder) {
  const jit::Exprs totals =
      builder.sum({without_nan(builder), cast(~is_nan(builder.value(0)), jit::Type::i64)});
  builder.result(totals[0] / cast(totals[1], totals[0].type()));
}

constexpr launch::Definition nansum_definition = launch::define<build_nansum>("nansum");
constexpr launch::Definition nanmean_definition = launch::define<build_nanmean>("nanmean");

const launch::Registration nan_sums_registration{&nansum_definition, &nanmean_definition};

Tensor over_numbers(const launch::Definition& definition, const Reduction& reduction, const Tensor& input,
                    DType dtype) {
  Tensor result = reduction.run(definition, input, dtype);
  if (!tracks(input)) return result;
  const bool is_mean = &definition == &nanmean_definition;
  record(definition.name, {input}, {result}, {input}, [=](const Backward& backward) -> Gradients {
    const Tensor counts = backward.saved(0) == backward.saved(0);
    const Tensor grad = reduction.unsqueezed(backward.grad());
    return {(is_mean ? grad / reduction.keeping().run(sum_definition, counts, int64) : grad) * counts};
  });
  return result;
}

}  // namespace
}  // namespace ops

Tensor nansum(const Tensor& input, const Dims& dim, bool keepdim, const DTypeOptions& options) {
  const ops::Reduction reduction("nansum", input, dim, keepdim);
  if (!input.is_floating_point()) return input.sum(dim, keepdim, options);
  return ops::over_numbers(ops::nansum_definition, reduction, input, options.dtype.value_or(input.dtype()));
}

Tensor nanmean(const Tensor& input, const Dims& dim, bool keepdim, const DTypeOptions& options) {
  constexpr OpName op = "nanmean";
  const ops::Reduction reduction(op, input, dim, keepdim);
  const DType dtype = options.dtype.value_or(input.dtype());
  ops::require_float(op, input.dtype());
  ops::require_float(op, dtype);
  return ops::over_numbers(ops::nanmean_definition, reduction, input, dtype);
}

}  // namespace kiln
