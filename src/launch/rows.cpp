#include "launch/rows.h"

#include <bit>

#include "core/promotion.h"
#include "templates/arguments/rows.h"

namespace kiln::launch {
namespace {

constexpr std::int64_t cpu_strip_rows = 256;
constexpr std::int64_t cuda_held_elements = 16;
constexpr std::int64_t row_block_threads = jit::cuda_block_threads;
constexpr std::int64_t warp_lanes = 32;

/// The smallest power of two that is at least `wanted`, up to a block.
std::int64_t threads_for(std::int64_t wanted) {
  return std::bit_ceil(static_cast<std::uint32_t>(std::clamp<std::int64_t>(wanted, 1, row_block_threads)));
}

/// The threads that share a row on a GPU.
std::int64_t group_for(std::int64_t length, std::int64_t inner) {
  const std::int64_t to_hold_it = threads_for(divide_up(length, cuda_held_elements));
  // A warp reads neighbours: those of one row, or else the same element of neighbouring rows.
  if (inner == 1) return std::max(to_hold_it, threads_for(std::min(length, warp_lanes)));
  return std::min(to_hold_it, row_block_threads / threads_for(std::min(inner, warp_lanes)));
}

}  // namespace

void build_rows(RecipeBuilder& builder, std::string_view operation, bool has_inner) {
  jit::Recipe& recipe = builder.recipe();
  recipe.family = "rows";
  recipe.snippet = std::string("#define KILN_ROW_OPERATION ").append(operation);
  recipe.constants = {{"has_weight", builder.attribute(0)},    {"has_bias", builder.attribute(1)},
                      {"gives_moments", builder.attribute(2)}, {"has_inner", has_inner},
                      {"cpu_strip_rows", cpu_strip_rows},      {"cuda_held_elements", cuda_held_elements}};
}

Tensor run_rows(const Definition& definition, const RowOperands& operands, int first, int last) {
  const TensorImpl& input = impl(operands.input);
  std::int64_t outer = 1;
  std::int64_t length = 1;
  std::int64_t inner = 1;
  for (int d = 0; d < input.rank(); ++d) (d < first ? outer : d < last ? length : inner) *= input.shape[d];
  const std::int64_t rows = length == 0 ? 0 : outer * inner;

  Tensor result = allocate_strided(input.shape, contiguous_strides(input.shape), input.dtype, input.device);
  Call call(definition, input.device);
  call.table(operands.input).table(result);
  for (const Tensor* table : {&operands.grad, &operands.weight, &operands.bias, &operands.moments})
    call.table(table->defined() ? *table : operands.input);
  call.number(operands.epsilon, compute_dtype(input.dtype)).promoted(input.dtype);
  call.attribute(0, operands.weight.defined() ? 1 : 0).attribute(1, operands.bias.defined() ? 1 : 0);
  call.attribute(2, operands.moments.defined() && !definition.is_backward ? 1 : 0);

  const std::int64_t group = group_for(length, inner);
  const std::int64_t blocks = std::min<std::int64_t>(divide_up(rows, row_block_threads / group), INT32_MAX);
  const templates::RowArguments arguments{.outer = outer,
                                          .length = length,
                                          .inner = inner,
                                          .group = group,
                                          .spacing = inner == 1 ? 1 : row_block_threads / group};
  call.run_template({.tasks = rows == 0 ? 0 : outer * divide_up(inner, cpu_strip_rows),
                     .cycles = 3 * static_cast<double>(input.numel),
                     .grid = {static_cast<std::uint32_t>(blocks), 1, 1}},
                    arguments);
  return result;
}

}  // namespace kiln::launch
