#include "autograd/history.h"
#include "core/promotion.h"
#include "kiln/functional.h"
#include "ops/creation/philox.h"
#include "ops/nn/checks.h"

namespace kiln {
namespace {

/// After the draw come the input, the probability and the scale.
void build_dropout(launch::RecipeBuilder& builder) {
  constexpr int first = ops::Draw::argument_count;
  const jit::Expr is_kept =
      ops::random_uniform(builder, builder.dtype(first + 1)) >= builder.value(first + 1);
  builder.result(builder.value(first) * where(is_kept, builder.value(first + 2), 0));
}

constexpr launch::Definition dropout_definition = launch::define<build_dropout>("dropout");

const launch::Registration dropout_registration{&dropout_definition};

/// No mask is stored: backward makes the same draw again.
struct Mask {
  Tensor apply(const Tensor& input, Tensor result) const {
    const DType dtype = compute_dtype(input.dtype());
    launch::Call call(dropout_definition, input.device());
    draw.add_to(call);
    call.input(input)
        .number(p, dtype)
        .number(p == 1 ? 0 : 1 / (1 - p), dtype)
        .output(result)
        .map(input.shape());
    return result;
  }

  Tensor apply(const Tensor& input) const { return apply(input, allocate_like(input, input.dtype())); }
  ops::Gradients operator()(const ops::Backward& backward) const { return {apply(backward.grad())}; }

  ops::Draw draw;
  double p;
};

}  // namespace

Tensor nn::functional::dropout(const Tensor& input, double p, bool training, bool inplace) {
  const OpName op = inplace ? "dropout_" : "dropout";
  impl(input, op);
  ops::check_fraction(op, "the probability", p);
  if (!training || p == 0) return input;
  const TensorImpl& self = ops::float_tensor(op, input);
  if (inplace) {
    ops::Write write(op, input);
    const Mask mask{{self.shape, self.device}, p};
    mask.apply(input, input);
    if (write.tracks()) write.record({}, mask);
    return input;
  }
  const Mask mask{{self.shape, self.device}, p};
  Tensor result = mask.apply(input);
  if (ops::tracks(input)) ops::record(op, {input}, {result}, {}, mask);
  return result;
}

}  // namespace kiln
