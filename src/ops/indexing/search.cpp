// Looking values up in sorted rows.

#include <algorithm>
#include <limits>

#include "kiln/creation.h"
#include "kiln/elementwise.h"
#include "kiln/indexing.h"
#include "launch/call.h"
#include "ops/indexing/helpers.h"
#include "ops/indexing/selection.h"

namespace kiln {
namespace {

using jit::Expr;

// The arguments are the value, the sorted table, the length of its rows, and then each kernel's own.
Expr searched_position(launch::RecipeBuilder& builder, const Expr& row_start, const Expr& right) {
  return ops::call_helper(
      builder, "search.h", "insertion_point", jit::Type::i64,
      {ops::table_address(builder, 1), row_start, builder.value(2), builder.value(0), right});
}

void build_searchsorted(launch::RecipeBuilder& builder) {
  builder.result(searched_position(builder, builder.value(3), builder.value(4) != 0));
}

void build_isin(launch::RecipeBuilder& builder) {
  const Expr position = searched_position(builder, jit::integer_constant(0), jit::constant(0, jit::Type::b8));
  const Expr is_inside = position < builder.value(2);
  const Expr is_found = is_inside & (load(builder.table(1), position, is_inside) == builder.value(0));
  builder.result(is_found != (builder.value(3) != 0));
}

constexpr launch::Definition searchsorted_definition = launch::define<build_searchsorted>("searchsorted");
constexpr launch::Definition isin_definition = launch::define<build_isin>("isin").with_companions(
    "eq({0}, {0}) -> bool as {0}\n"
    "ne({0}, {0}) -> bool as {0}\n"
    "any(bool) -> bool\n"
    "all(bool) -> bool");

const launch::Registration search_registration{&searchsorted_definition, &isin_definition};

/// Two operands, of which one may be a number, as tensors of the dtype in which they are compared.
std::pair<Tensor, Tensor> comparable(OpName op, const Operand& a, const Operand& b) {
  if (a.is_absent() || b.is_absent() || (a.is_number() && b.is_number()))
    fail(op, "expected two tensors, or a tensor and a number");
  const Device device = impl(a.is_tensor() ? a.tensor() : b.tensor(), op).device;
  if (b.is_tensor() && impl(b.tensor(), op).device != device)
    fail(op, "expected all tensors on one device, got {} and {}; move one with to()", device,
         b.tensor().device());
  DType dtype = result_type(a, b);
  // Promotion lets a lone integer wrap into a narrow dtype, where it would equal another.
  const auto is_lone = [](const Operand& operand) {
    return operand.is_number() || operand.tensor().dim() == 0;
  };
  if (!is_floating_point(dtype) && (is_lone(a) || is_lone(b))) dtype = int64;
  const auto converted = [&](const Operand& operand) {
    if (operand.is_tensor()) return operand.tensor().detach().to(dtype);
    return full({}, operand.number(), {.dtype = operand.number().dtype(), .device = device}).to(dtype);
  };
  return {converted(a), converted(b)};
}

Tensor search_rows(OpName op, const Tensor& sequence, const Operand& input,
                   const SearchsortedOptions& options) {
  auto [sorted, values] = comparable(op, sequence, input);
  const Dims& shape = sequence.shape();
  const bool has_rows = shape.size() > 1;
  if (shape.empty() || (has_rows && (values.dim() != shape.size() ||
                                     !std::equal(shape.begin(), shape.end() - 1, values.shape().begin())))) {
    fail(op,
         "the sequence must be 1-dim, or match the values but for its last dimension, got shapes {} and {}",
         shape, values.shape());
  }
  if (options.out_int32 && shape.back() > std::numeric_limits<std::int32_t>::max())
    fail(op, "positions in shape {} do not fit in int32", shape);
  if (options.sorter.defined()) {
    ops::check_index(op, sorted, options.sorter);
    if (options.sorter.shape() != shape)
      fail(op, "the sorter must have the sequence's shape {}, got {}", shape, options.sorter.shape());
    sorted = sorted.gather(-1, options.sorter);
  }
  sorted = sorted.contiguous();
  Dims rows = has_rows ? shape : Dims();
  if (has_rows) rows[rows.size() - 1] = 1;
  const Dims row_starts = has_rows ? contiguous_strides(shape) : Dims();
  Tensor result = allocate(op, values.shape(), options.out_int32 ? int32 : int64, values.device());
  launch::Call call(searchsorted_definition, values.device());
  call.input(values).table(sorted).number(shape.back(), int64).counter({&rows, &row_starts});
  call.number(options.right, int32).output(result).map(values.shape());
  return result;
}

}  // namespace

Tensor searchsorted(const Tensor& sorted_sequence, const Operand& input, const SearchsortedOptions& options) {
  return search_rows("searchsorted", sorted_sequence, input, options);
}

Tensor bucketize(const Operand& input, const Tensor& boundaries, const BucketizeOptions& options) {
  constexpr OpName op = "bucketize";
  if (impl(boundaries, op).rank() != 1)
    fail(op, "the boundaries must be 1-dim, got shape {}", boundaries.shape());
  return search_rows(op, boundaries, input, {.out_int32 = options.out_int32, .right = options.right});
}

Tensor isin(const Operand& elements, const Operand& test_elements, const IsinOptions& options) {
  constexpr OpName op = "isin";
  const auto [values, tests] = comparable(op, elements, test_elements);
  if (test_elements.is_number()) return options.invert ? values != tests : values == tests;
  if (elements.is_number()) return options.invert ? (values != tests).all() : (values == tests).any();
  const Tensor sorted = tests.ravel().sort().values;
  Tensor result = allocate(op, values.shape(), bool_, values.device());
  launch::Call call(isin_definition, values.device());
  call.input(values).table(sorted).number(sorted.numel(), int64).number(options.invert, int32);
  call.output(result).map(values.shape());
  return result;
}

}  // namespace kiln
