#include "ops/matmul/quantised.h"

#include <span>

#include "autograd/history.h"
#include "core/promotion.h"
#include "launch/quantised.h"
#include "ops/autocast/autocast.h"
#include "ops/indexing/selection.h"
#include "ops/matmul/product.h"
#include "templates/arguments/quantised.h"

namespace kiln::ops {
namespace {

using templates::quantised_group;
using templates::quantised_panel;
using templates::quantised_words;

/// From an index, a counter of columns, the numbers of rows and of groups in one, the values and the scales.
void build_quantised_lookup(launch::RecipeBuilder& builder) {
  const jit::Expr row = cast(builder.value(0), jit::Type::i64);
  const jit::Expr column = builder.value(1);
  const jit::Expr is_valid = require((row >= 0) & (row < builder.value(2)), jit::Fault::index_out_of_range);
  const jit::Expr block = row / quantised_panel * builder.value(3) + column / quantised_group;
  const jit::Expr word =
      (block * quantised_words + column % quantised_words) * quantised_panel + row % quantised_panel;
  const jit::Expr value =
      load(builder.table(4), word * 4 + column % quantised_group / quantised_words, is_valid);
  const jit::Expr scale = load(builder.table(5), block * quantised_panel + row % quantised_panel, is_valid);
  builder.result(cast(value, jit::Type::f32) * scale);
}

constexpr launch::Definition quantise_definition = launch::define<launch::build_quantisation>("quantise");
constexpr launch::Definition quantised_linear_definition =
    launch::define<launch::build_quantised_product>("linear", "int8");
constexpr launch::Definition quantised_lookup_definition =
    launch::define<build_quantised_lookup>("embedding", "int8");

const launch::Registration quantised_registration{&quantise_definition, &quantised_linear_definition,
                                                  &quantised_lookup_definition};

/// The tensors are open to change, as by a module's `to(dtype)`, and the kernels trust their form.
void check_quantised(OpName op, const QuantisedWeight& weight) {
  const Dims shape = quantised_values_shape(weight.rows, weight.columns);
  const TensorImpl& values = impl(weight.values, op);
  const TensorImpl& scales = impl(weight.scales, op);
  if (values.dtype != int8 || values.shape != shape || !weight.values.is_contiguous() ||
      scales.dtype != bfloat16 || scales.shape != quantised_scales_shape(shape) ||
      !weight.scales.is_contiguous()) {
    fail(op,
         "an int8 weight of {} by {} cannot have values {} {} and scales {} {}; they may only change device",
         weight.rows, weight.columns, values.dtype, values.shape, scales.dtype, scales.shape);
  }
}

}  // namespace

Dims quantised_values_shape(std::int64_t rows, std::int64_t columns) {
  return {launch::divide_up(rows, quantised_panel), launch::divide_up(columns, quantised_group),
          quantised_words, quantised_panel, 4};
}

Dims quantised_scales_shape(const Dims& values) { return {values[0], values[1], quantised_panel}; }

QuantisedWeight quantise_weight(const Tensor& weight) {
  constexpr OpName op = "quantise";
  const TensorImpl& self = impl(weight, op);
  if (self.rank() != 2 || !is_floating_point(self.dtype))
    fail(op, "expected a floating-point matrix, got {} of shape {}", self.dtype, self.shape);
  const Dims shape = quantised_values_shape(self.shape[0], self.shape[1]);
  QuantisedWeight result{allocate(op, shape, int8, self.device),
                         allocate(op, quantised_scales_shape(shape), bfloat16, self.device), self.shape[0],
                         self.shape[1]};
  launch::quantise(quantise_definition, weight, result.values, result.scales);
  return result;
}

Tensor quantised_linear(const Tensor& input, const QuantisedWeight& weight, const Tensor& bias) {
  constexpr OpName op = "linear";
  const Autocast cast(op, input);
  if (cast.dtype(input) || cast.dtype(bias)) return quantised_linear(cast(input), weight, cast(bias));
  const TensorImpl& self = impl(input, op);
  check_quantised(op, weight);
  if (!is_floating_point(self.dtype) || compute_dtype(self.dtype) != float32)
    fail(op, "an int8 weight takes float32, float16 or bfloat16 input, got {}", self.dtype);
  if (self.rank() == 0 || self.shape.back() != weight.columns)
    fail(op, "input of shape {} does not fit a weight of shape [{}, {}]", self.shape, weight.rows,
         weight.columns);
  if (bias.defined()) {
    check_alike(op, self, impl(bias));
    if (bias.shape() != Dims{weight.rows})
      fail(op, "expected a bias of shape [{}], got {}", weight.rows, bias.shape());
  }
  if (tracks(input, bias))
    fail(op, "int8 weights are for inference and give no gradients; call it under a NoGradGuard");

  Dims shape = std::span(self.shape.data(), self.rank() - 1);
  const Tensor matrix = input.reshape({product(shape), weight.columns});
  shape.push_back(weight.rows);
  Tensor result = allocate(op, shape, self.dtype, self.device);
  launch::multiply_quantised(
      quantised_linear_definition,
      {.a = {&matrix, 0, matrix.size(0), weight.columns, matrix.stride(0), matrix.stride(1)},
       .values = &weight.values,
       .scales = &weight.scales,
       .bias = bias.defined() ? &bias : nullptr},
      result);
  return result;
}

Tensor quantised_embedding(const Tensor& indices, const QuantisedWeight& weight, DType dtype) {
  constexpr OpName op = "embedding";
  check_quantised(op, weight);
  check_index(op, weight.values, indices);
  if (!is_floating_point(dtype)) fail(op, "an int8 weight gives floating-point rows, not {}", dtype);
  const Tensor rows = with_trailing_ones(op, indices, 1);
  Dims shape = indices.shape();
  shape.push_back(weight.columns);
  Tensor result = allocate(op, shape, dtype, indices.device());
  const Dims columns{weight.columns};
  const Dims step{1};
  launch::Call(quantised_lookup_definition, indices.device())
      .input(rows)
      .counter({&columns, &step})
      .number(weight.rows, int64)
      .number(weight.values.size(1), int64)
      .table(weight.values)
      .table(weight.scales)
      .output(result)
      .map(shape);
  return result;
}

}  // namespace kiln::ops
