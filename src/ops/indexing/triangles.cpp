// The lower and the upper triangle of each matrix in a batch.

#include "autograd/history.h"
#include "launch/call.h"

namespace kiln {
namespace {

template <bool is_lower>
void build_triangle(launch::RecipeBuilder& builder) {
  const jit::Expr x = builder.value(0);
  const jit::Expr diagonal = builder.value(1);
  const jit::Expr edge = builder.value(2);
  builder.result(where(is_lower ? diagonal <= edge : diagonal >= edge, x, 0));
}

constexpr launch::Definition tril_definition = launch::define<build_triangle<true>>("tril");
constexpr launch::Definition triu_definition = launch::define<build_triangle<false>>("triu");

const launch::Registration triangles_registration{&tril_definition, &triu_definition};

void check_matrices(OpName op, const Tensor& input) {
  if (impl(input, op).rank() < 2) fail(op, "expected at least 2 dimensions, got shape {}", input.shape());
}

void keep_triangle(const launch::Definition& definition, const Tensor& result, const Tensor& input,
                   std::int64_t diagonal) {
  const Dims matrix{input.size(-2), input.size(-1)};
  const Dims column_minus_row{-1, 1};
  launch::Call call(definition, input.device());
  call.input(input).counter({&matrix, &column_minus_row}).number(diagonal, int64);
  call.output(result).map(input.shape());
}

ops::Derivative derivative(const launch::Definition& definition, std::int64_t diagonal) {
  return [&definition, diagonal](const ops::Backward& backward) -> ops::Gradients {
    const Tensor grad = allocate_like(backward.grad(), backward.grad().dtype());
    keep_triangle(definition, grad, backward.grad(), diagonal);
    return {grad};
  };
}

Tensor triangle(const launch::Definition& definition, const Tensor& input, std::int64_t diagonal) {
  check_matrices(definition.name, input);
  Tensor result = allocate(definition.name, input.shape(), input.dtype(), input.device());
  keep_triangle(definition, result, input, diagonal);
  if (ops::tracks(input))
    ops::record(definition.name, {input}, {result}, {}, derivative(definition, diagonal));
  return result;
}

Tensor triangle_in_place(OpName op, const launch::Definition& definition, const Tensor& target,
                         std::int64_t diagonal) {
  check_matrices(op, target);
  ops::Write write(op, target);
  keep_triangle(definition, target, target, diagonal);
  if (write.tracks()) write.record({}, derivative(definition, diagonal));
  return target;
}

}  // namespace

Tensor Tensor::tril(std::int64_t diagonal) const { return triangle(tril_definition, *this, diagonal); }
Tensor Tensor::triu(std::int64_t diagonal) const { return triangle(triu_definition, *this, diagonal); }
Tensor Tensor::tril_(std::int64_t diagonal) const {
  return triangle_in_place("tril_", tril_definition, *this, diagonal);
}
Tensor Tensor::triu_(std::int64_t diagonal) const {
  return triangle_in_place("triu_", triu_definition, *this, diagonal);
}

}  // namespace kiln
