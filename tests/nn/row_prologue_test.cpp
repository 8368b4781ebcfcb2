// A row kernel's prologue, which the library does not export.

#include <bit>

#include "launch/rows.h"
#include "support/testing.h"

namespace kiln::test {
namespace {

using launch::RowOperation;

/// Takes a counter, two tensors and a number. Both results are (x + y) * number, or -20 where the counter is
/// negative.
void build_map(launch::RecipeBuilder& builder) {
  const jit::Expr value =
      where(builder.value(0) < 0, -20, builder.value(1) + builder.value(2)) * builder.value(3);
  builder.result(value);
  builder.result(value);
}
constexpr launch::Definition map_definition = launch::define<build_map>("test_map");

template <RowOperation operation>
void build_joined(launch::RecipeBuilder& builder) {
  launch::Signature signature;
  signature.add(launch::Role::counter, int64);
  signature.add(launch::Role::input, builder.dtype(0));
  signature.add(launch::Role::input, builder.dtype(0));
  signature.add(launch::Role::number, float32);
  signature.add(launch::Role::output, builder.dtype(0));
  signature.add(launch::Role::output, builder.dtype(0));
  const jit::Recipe prologue = make_recipe(map_definition, signature);
  build_rows(builder, operation, &prologue);
}

template <RowOperation operation>
void expect_same_bits(DType dtype, DType result_dtype) {
  static constexpr launch::Definition definition = launch::define<build_joined<operation>>("test_joined");
  Random random(1);
  for (const Dims& shape : {Dims{300, 3}, Dims{9, 77}, Dims{5, 768}, Dims{1, 16392}}) {
    for (const bool is_transposed : {false, true}) {
      INFO(shape, is_transposed);
      const Tensor x = random.dense(shape, dtype);
      const Tensor y = is_transposed ? random.dense({shape[1], shape[0]}, dtype).t()
                                     : random.dense({shape[1]}, dtype).expand(shape);
      const Tensor mapped = empty_like(x);
      const Tensor also_mapped = empty_like(x);
      const Dims steps{-1, 1};
      launch::Call call(map_definition, x.device());
      call.counter({&shape, &steps}, 2).input(x).input(y).number(0.3, float32);
      call.output(mapped).output(also_mapped).map(shape);
      launch::RowOperands operands{
          .input = mapped, .result = empty(shape, {.dtype = result_dtype}), .epsilon = 1e-5};
      if (operation == RowOperation::layer_norm) operands.weight = random.dense({shape[1]});
      run_rows(operation, operands, 1, 2);
      const Tensor expected = std::exchange(operands.result, empty_like(operands.result));

      const launch::RowPrologue::Operand inputs[] = {
          {{}, -1, 1, 2}, {x, shape[1], 1}, {y, y.stride()[0], y.stride()[1]}};
      const launch::RowPrologue::Number number{float32, std::bit_cast<std::uint32_t>(0.3F)};
      const launch::RowPrologue prologue{&definition, dtype, inputs, {&inputs[1], 1}, {&number, 1}};
      operands.input = {};
      const int launches = count_launches([&] { run_rows(operation, operands, 1, 2, &prologue); });
      if (shape[1] <= 4096) CHECK(launches == 1);
      expect_equal(operands.result, expected);
      expect_equal(x, mapped);
    }
  }
}

TEST_CASE("a prologue that overwrites its input gives the bits of running it first") {
  expect_same_bits<RowOperation::layer_norm>(float32, float32);
  expect_same_bits<RowOperation::softmax>(float16, float16);
  expect_same_bits<RowOperation::rms_norm>(bfloat16, float32);
}

}  // namespace
}  // namespace kiln::test
