// The greatest and the least elements, and where they are. NaN beats every number in both directions.

#include "kiln/creation.h"
#include "kiln/elementwise.h"
#include "kiln/reductions.h"
#include "ops/elementwise/elementwise.h"
#include "ops/reductions/reduction.h"

namespace kiln {
namespace ops {
namespace {

using launch::RecipeBuilder;

enum class End : std::uint8_t { greatest, least };

template <End end>
Expr loser(jit::Type type) {
  return end == End::greatest ? lowest(type) : highest(type);
}

template <End end>
void build_extreme(RecipeBuilder& builder) {
  const Expr x = builder.value(0);
  const auto better = [](const Exprs& a, const Exprs& b) -> Exprs {
    return {end == End::greatest ? maximum(a[0], b[0]) : minimum(a[0], b[0])};
  };
  builder.result(builder.reduce({x}, {loser<end>(x.type())}, better)[0]);
}

void build_both_extremes(RecipeBuilder& builder) {
  const Expr x = builder.value(0);
  const auto wider = [](const Exprs& a, const Exprs& b) -> Exprs {
    return {minimum(a[0], b[0]), maximum(a[1], b[1])};
  };
  for (const Expr& end : builder.reduce({x, x}, {highest(x.type()), lowest(x.type())}, wider))
    builder.result(end);
}

/// Of equals, and of NaNs, the first wins.
template <End end>
Exprs better_position(const Exprs& a, const Exprs& b) {
  const Expr is_earlier = b[1] < a[1];
  const Expr beats = end == End::greatest ? b[0] > a[0] : b[0] < a[0];
  const Expr takes_b = beats | ((a[0] == b[0]) & is_earlier) | (is_nan(b[0]) & (~is_nan(a[0]) | is_earlier));
  return {where(takes_b, b[0], a[0]), where(takes_b, b[1], a[1])};
}

template <End end, bool with_value>
void build_position(RecipeBuilder& builder) {
  const Expr x = builder.value(0);
  const Exprs best = builder.reduce({x, builder.value(1)}, {loser<end>(x.type()), highest(jit::Type::i64)},
                                    better_position<end>);
  if (with_value) builder.result(best[0]);
  builder.result(best[1]);
}

constexpr launch::Definition amin_definition = launch::define<build_extreme<End::least>>("amin");
constexpr launch::Definition aminmax_definition = launch::define<build_both_extremes>("aminmax");
constexpr launch::Definition argmax_definition =
    launch::define<build_position<End::greatest, false>>("argmax");
constexpr launch::Definition argmin_definition = launch::define<build_position<End::least, false>>("argmin");
constexpr launch::Definition max_definition = launch::define<build_position<End::greatest, true>>("max");
constexpr launch::Definition min_definition = launch::define<build_position<End::least, true>>("min");

const launch::Registration extrema_registration{&amax_definition,   &amin_definition, &argmax_definition,
                                                &argmin_definition, &max_definition,  &min_definition,
                                                &aminmax_definition};

/// Ties share the gradient.
Tensor gradient_of_equals(const Reduction& reduction, const Tensor& input, const Tensor& result,
                          const Tensor& grad, bool finds_nan) {
  Tensor wins = input == reduction.unsqueezed(result);
  if (finds_nan) wins |= input.isnan();
  return reduction.unsqueezed(grad) / reduction.keeping().run(sum_definition, wins, int64) * wins;
}

Tensor extreme(OpName op, const launch::Definition& definition, const Tensor& input, const Dims& dims,
               bool keepdim) {
  const Reduction reduction(op, input, dims, keepdim);
  reduction.require_elements(op);
  Tensor result = reduction.run(definition, input, input.dtype());
  // In PyTorch, max and min give a NaN its gradient; amax and amin divide by the zero elements that equal it.
  share_among_equals(op, reduction, input, result, op != definition.name);
  return result;
}

ValuesIndices locate(const launch::Definition& definition, const Tensor& input, const Dims& dims,
                     bool keepdim, bool with_values) {
  Reduction reduction(definition.name, input, dims, keepdim);
  reduction.require_elements(definition.name);
  launch::Call call(definition, input.device());
  reduction.add_position(call.input(input));
  ValuesIndices result;
  if (with_values) result.values = reduction.add_output(call, input.dtype(), input.device());
  result.indices = reduction.add_output(call, int64, input.device());
  reduction.run(call);
  if (!with_values || !tracks(input)) return result;

  record(definition.name, {input}, {result.values}, {result.indices},
         [reduction](const Backward& backward) -> Gradients {
           Dims line = reduction.shape();
           for (int d = 0; d < line.size(); ++d) line[d] = has_dim(reduction.mask(), d) ? line[d] : 1;
           const Tensor positions =
               arange(reduction.count(), {.device = backward.grad().device()}).view(line);
           return {where(positions == reduction.unsqueezed(backward.saved(0)),
                         reduction.unsqueezed(backward.grad()), 0)};
         });
  return result;
}

Tensor position(const launch::Definition& definition, const Tensor& input, std::optional<std::int64_t> dim,
                bool keepdim) {
  if (impl(input, definition.name).dtype == bool_)
    fail(definition.name, "bool is not supported; convert to an integer dtype");
  return locate(definition, input, dim ? Dims(*dim) : Dims(), keepdim, false).indices;
}

}  // namespace

constinit const launch::Definition amax_definition = launch::define<build_extreme<End::greatest>>("amax");

void share_among_equals(OpName op, const Reduction& reduction, const Tensor& input, const Tensor& result,
                        bool finds_nan) {
  if (!tracks(input)) return;
  record(
      op, {input}, {result}, {input, result}, [reduction, finds_nan](const Backward& backward) -> Gradients {
        return {
            gradient_of_equals(reduction, backward.saved(0), backward.saved(1), backward.grad(), finds_nan)};
      });
}

}  // namespace ops

MinMax aminmax(const Tensor& input, const AminmaxOptions& options) {
  constexpr OpName op = "aminmax";
  const ops::Reduction reduction(op, input, options.dim ? Dims(*options.dim) : Dims(), options.keepdim);
  reduction.require_elements(op);
  launch::Call call(ops::aminmax_definition, input.device());
  call.input(input);
  MinMax result{reduction.add_output(call, input.dtype(), input.device()),
                reduction.add_output(call, input.dtype(), input.device())};
  reduction.run(call);
  if (!ops::tracks(input)) return result;
  ops::record(op, {input}, {result.min, result.max}, {input, result.min, result.max},
              [reduction](const ops::Backward& backward) -> ops::Gradients {
                Tensor total;
                for (std::size_t end = 0; end < 2; ++end) {
                  if (!backward.grad(end).defined()) continue;
                  const Tensor part = ops::gradient_of_equals(
                      reduction, backward.saved(0), backward.saved(1 + end), backward.grad(end), false);
                  total = total.defined() ? total.add_(part) : part;
                }
                return {total};
              });
  return result;
}

Tensor Tensor::amax(const Dims& dim, bool keepdim) const {
  return ops::extreme("amax", ops::amax_definition, *this, dim, keepdim);
}
Tensor Tensor::amin(const Dims& dim, bool keepdim) const {
  return ops::extreme("amin", ops::amin_definition, *this, dim, keepdim);
}
Tensor Tensor::max() const { return ops::extreme("max", ops::amax_definition, *this, {}, false); }
Tensor Tensor::min() const { return ops::extreme("min", ops::amin_definition, *this, {}, false); }
ValuesIndices Tensor::max(std::int64_t dim, bool keepdim) const {
  return ops::locate(ops::max_definition, *this, dim, keepdim, true);
}
ValuesIndices Tensor::min(std::int64_t dim, bool keepdim) const {
  return ops::locate(ops::min_definition, *this, dim, keepdim, true);
}
Tensor Tensor::argmax(std::optional<std::int64_t> dim, bool keepdim) const {
  return ops::position(ops::argmax_definition, *this, dim, keepdim);
}
Tensor Tensor::argmin(std::optional<std::int64_t> dim, bool keepdim) const {
  return ops::position(ops::argmin_definition, *this, dim, keepdim);
}

}  // namespace kiln
