#include "autograd/history.h"
#include "core/promotion.h"
#include "kiln/activations.h"
#include "kiln/creation.h"
#include "ops/creation/philox.h"
#include "ops/nn/activations.h"
#include "ops/nn/checks.h"

namespace kiln {
namespace {

/// After the draw come the input, the probability and the scale. A second output takes the mask.
void build_dropout(launch::RecipeBuilder& builder) {
  constexpr int first = ops::Draw::argument_count;
  const jit::Expr is_kept =
      ops::random_uniform(builder, builder.dtype(first + 1)) >= builder.value(first + 1);
  builder.result(builder.value(first) * where(is_kept, builder.value(first + 2), 0));
  if (builder.recipe().outputs.size() > 1) builder.result(is_kept);
}

constexpr launch::Definition dropout_definition = launch::define<build_dropout>("dropout");

const launch::Registration dropout_registration{&dropout_definition};

/// No mask is stored: backward makes the same draw again.
struct Mask {
  Tensor apply(const Tensor& input, Tensor result, const Tensor& kept = {}) const {
    const DType dtype = compute_dtype(input.dtype());
    launch::Call call(dropout_definition, input.device());
    draw.add_to(call);
    call.input(input).number(p, dtype).number(p == 1 ? 0 : 1 / (1 - p), dtype).output(result);
    if (kept.defined()) call.output(kept);
    call.map(input.shape());
    return result;
  }

  ops::Gradients operator()(const ops::Backward& backward) const {
    return {apply(backward.grad(), allocate_like(backward.grad(), backward.grad().dtype()))};
  }

  ops::Draw draw;
  double p;
};

/// There is one draw for each element of `drawn`, which broadcasts to the input.
Tensor drop(OpName op, const Tensor& input, const Dims& drawn, double p, const Tensor& kept = {}) {
  const Device device = ops::float_tensor(op, input).device;
  if (op.ends_with('_')) {
    ops::Write write(op, input);
    const Mask mask{{drawn, device}, p};
    mask.apply(input, input);
    if (write.tracks()) write.record({}, mask);
    return input;
  }
  const Mask mask{{drawn, device}, p};
  Tensor result = mask.apply(input, allocate_like(input, input.dtype()), kept);
  if (ops::tracks(input)) ops::record(op, {input}, {result}, {}, mask);
  return result;
}

bool drops_nothing(OpName op, const Tensor& input, double p, bool training) {
  impl(input, op);
  ops::check_fraction(op, "the probability", p);
  return !training || p == 0;
}

}  // namespace

Tensor nn::functional::dropout(const Tensor& input, double p, bool training, bool inplace) {
  const OpName op = inplace ? "dropout_" : "dropout";
  return drops_nothing(op, input, p, training) ? input : drop(op, input, input.shape(), p);
}

Tensor nn::functional::feature_dropout(const Tensor& input, double p, bool training, bool inplace) {
  const OpName op = inplace ? "feature_dropout_" : "feature_dropout";
  if (drops_nothing(op, input, p, training)) return input;
  Dims channels = input.shape();
  if (channels.size() < 2) fail(op, "the input must have shape [N, C, ...], got {}", channels);
  for (int dim = 2; dim < channels.size(); ++dim) channels[dim] = 1;
  return drop(op, input, channels, p);
}

std::pair<Tensor, Tensor> ops::dropout_with_mask(const Tensor& input, double p, bool training) {
  constexpr OpName op = "native_dropout";
  if (drops_nothing(op, input, p, training)) return {input.clone(), ones_like(input, {.dtype = bool_})};
  const Tensor kept = allocate_like(input, bool_);
  return {drop(op, input, input.shape(), p, kept), kept};
}

}  // namespace kiln
