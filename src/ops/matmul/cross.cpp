// The cross product.

#include "autograd/history.h"
#include "core/promotion.h"
#include "kiln/matmul.h"
#include "launch/call.h"
#include "ops/autocast/autocast.h"
#include "ops/matmul/product.h"

namespace kiln {
namespace {

/// In float64 the products of narrower floats are exact, so those of nearly parallel vectors cancel rightly.
void build_cross_component(launch::RecipeBuilder& builder) {
  const auto wide = [&](int argument) {
    return cast(builder.value(argument),
                is_floating_point(builder.dtype(0)) ? jit::Type::f64 : jit::Type::i64);
  };
  builder.result(wide(0) * wide(1) - wide(2) * wide(3));
}

constexpr launch::Definition cross_definition = launch::define<build_cross_component>("cross");

const launch::Registration cross_registration{&cross_definition};

/// Nothing is checked or recorded.
Tensor crossed(const Tensor& first, const Tensor& second, int dim, const Dims& shape, DType dtype) {
  Tensor result = allocate(cross_definition.name, shape, dtype, first.device());
  const Tensor a = alias(first);
  const Tensor b = alias(second);
  for (int i = 0; i < 3; ++i) {
    const int next = (i + 1) % 3;
    const int last = (i + 2) % 3;
    const Tensor factors[] = {a.select(dim, next), b.select(dim, last), a.select(dim, last),
                              b.select(dim, next)};
    const Tensor component = result.select(dim, i);
    launch::Call call(cross_definition, result.device());
    for (const Tensor& factor : factors) call.input(factor);
    call.output(component).map(component.shape());
  }
  return result;
}

}  // namespace

Tensor linalg::cross(const Tensor& input, const Tensor& other, std::int64_t dim) {
  constexpr OpName op = "cross";
  const ops::Autocast cast(op, input, other);
  if (cast.dtype(input) || cast.dtype(other)) return cross(cast(input), cast(other), dim);
  const TensorImpl& a = impl(input, op);
  const TensorImpl& b = impl(other, op);
  ops::check_alike(op, a, b);
  if (a.dtype == bool_) fail(op, "cannot multiply {} vectors; convert them with to()", a.dtype);
  const int along = wrap_dim(op, dim, a.rank());
  if (a.rank() != b.rank() || size_at(a.shape, along) != 3 || size_at(b.shape, along) != 3)
    fail(op, "expected tensors of one rank with size 3 in dimension {}, got shapes {} and {}", dim, a.shape,
         b.shape);
  Dims shape = a.shape;
  broadcast_into(op, shape, b.shape);
  Tensor result = crossed(input, other, along, shape, a.dtype);
  if (!ops::tracks(input, other)) return result;
  ops::record(op, {input, other}, {result}, {input, other}, [along](const ops::Backward& backward) {
    const Tensor& grad = backward.grad();
    // The engine may yet have to sum these over a broadcast.
    const DType wide = compute_dtype(grad.dtype());
    ops::Gradients grads(2);
    if (backward.needs(0)) grads[0] = crossed(backward.saved(1), grad, along, grad.shape(), wide);
    if (backward.needs(1)) grads[1] = crossed(grad, backward.saved(0), along, grad.shape(), wide);
    return grads;
  });
  return result;
}

}  // namespace kiln
