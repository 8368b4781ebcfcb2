// Bags of embeddings. Each element of the result walks its own bag, so the rows are never gathered and a GPU
// needs no atomics.

#include "launch/bags.h"
#include "core/promotion.h"
#include "kiln/creation.h"
#include "kiln/elementwise.h"
#include "launch/call.h"
#include "ops/indexing/embedding.h"
#include "ops/indexing/helpers.h"
#include "ops/indexing/selection.h"

namespace kiln::ops {
namespace {

using jit::Expr;
using launch::RecipeBuilder;

constexpr OpName bag_op = "embedding_bag";

/// From an index, the number of rows and the padding's row: the row to use, or -1.
void build_bag_rows(RecipeBuilder& builder) {
  const Expr row = cast(builder.value(0), jit::Type::i64);
  const Expr is_valid = require((row >= 0) & (row < builder.value(1)), jit::Fault::index_out_of_range);
  builder.result(where(is_valid & (row != builder.value(2)), row, -1));
}

enum BagArgument : std::uint8_t {
  bag_begin,
  bag_end,
  bag_number,
  bag_column,
  bag_index_count,
  bag_row_stride,
  bag_weight,
  bag_rows,
  bag_scales,
};

/// The arguments that the functions of templates/bags.h start with. A bag with bad offsets is empty.
jit::Exprs bag_walk(const RecipeBuilder& builder) {
  const Expr begin = builder.value(bag_begin);
  const Expr end = builder.value(bag_end);
  const Expr starts_rightly = where(builder.value(bag_number) == 0, begin == 0, begin >= 0);
  const Expr is_valid = require(starts_rightly & (begin <= end) & (end <= builder.value(bag_index_count)),
                                jit::Fault::index_out_of_range);
  return {table_address(builder, bag_weight),
          builder.value(bag_row_stride),
          builder.value(bag_column),
          table_address(builder, bag_rows),
          begin,
          where(is_valid, end, begin)};
}

void build_bag_sum(RecipeBuilder& builder) {
  jit::Exprs arguments = bag_walk(builder);
  arguments.push_back(table_address(builder, bag_scales));
  builder.result(call_helper(builder, "bags.h", "bag_sum", jit::Type::f64, arguments));
}

void build_bag_max(RecipeBuilder& builder) {
  const Expr winner = call_helper(builder, "bags.h", "bag_winner", jit::Type::i64, bag_walk(builder));
  const Expr offset = winner * builder.value(bag_row_stride) + builder.value(bag_column);
  builder.result(load(builder.table(bag_weight), offset, winner >= 0));
  builder.result(winner);
}

constexpr launch::Definition bag_rows_definition = launch::define<build_bag_rows>(bag_op, "rows");
constexpr launch::Definition bag_sum_definition =
    launch::define<build_bag_sum>(bag_op, "sum")
        .with_companions(
            "embedding_bag.sum_strips(table {6}, table int64, table int64, table {6}, table float64) as {6}");
constexpr launch::Definition bag_max_definition =
    launch::define<build_bag_max>(bag_op, "max")
        .with_companions(
            "embedding_bag.max_strips(table {6}, table int64, table int64, table {6}, table int64) as {6}");

const launch::Registration bags_registration{&bag_rows_definition, &bag_sum_definition, &bag_max_definition};

void check_bag_options(const Tensor& input, const Tensor& weight, const EmbeddingBagOptions& options) {
  if (!weight.is_floating_point()) fail(bag_op, "expected a floating-point weight, got {}", weight.dtype());
  if (options.mode != "sum" && options.mode != "mean" && options.mode != "max")
    fail(bag_op, "the mode must be 'sum', 'mean' or 'max', got '{}'", options.mode);
  if (options.mode == "max" && options.scale_grad_by_freq)
    fail(bag_op, "mode 'max' takes no scale_grad_by_freq");
  const Tensor& scales = options.per_sample_weights;
  if (!scales.defined()) return;
  if (options.mode != "sum") fail(bag_op, "per_sample_weights needs mode 'sum', got '{}'", options.mode);
  check_values(bag_op, weight, scales);
  if (scales.shape() != input.shape())
    fail(bag_op, "per_sample_weights must have the input's shape {}, got {}", input.shape(), scales.shape());
}

/// Where each bag starts, and then where the last one ends.
Tensor bag_bounds(const Tensor& input, const EmbeddingBagOptions& options) {
  const Tensor& offsets = options.offsets;
  if (input.dim() != (offsets.defined() ? 1 : 2)) {
    fail(bag_op, "expected a 1-dim input with offsets or a 2-dim one without, got shape {} {}", input.shape(),
         offsets.defined() ? "with" : "without");
  }
  if (!offsets.defined())
    return arange(0, input.size(0) + 1, 1, {.dtype = int64, .device = input.device()}).mul_(input.size(1));
  check_index(bag_op, input, offsets);
  if (offsets.dim() != 1) fail(bag_op, "the offsets must be 1-dim, got shape {}", offsets.shape());
  if (!options.include_last_offset) return pad(offsets.to(int64), {0, 1}, "constant", input.numel());
  if (offsets.numel() == 0) fail(bag_op, "include_last_offset needs at least one offset, got none");
  return offsets.to(int64);
}

/// A weight's gradient, in which each value is added to the row that `rows` names, or dropped where that is
/// -1.
Tensor summed_by_row(const Tensor& values, const Tensor& rows, std::int64_t count, bool scales_by_frequency) {
  const Tensor shifted = rows + 1;
  const Tensor sums =
      spread_gradient(values, {count + 1, values.size(1)}, Selection::along(0, values.shape()), {shifted});
  if (scales_by_frequency) divide_by_frequency(sums, shifted);
  return sums.narrow(0, 1, count);
}

/// The saved tensors are the rows, their owners, their scales, and the weight if the scales need a gradient.
Gradients bag_sum_gradients(const Backward& backward, std::int64_t count, bool scales_by_frequency) {
  const Tensor& rows = backward.saved(0);
  const Tensor wide = backward.grad().to(compute_dtype(backward.grad().dtype()));
  // An index after the last bag belongs to the row of zeros.
  const Tensor members = pad(wide, {0, 0, 0, 1}).index_select(0, backward.saved(1));
  Gradients grads(2);
  if (backward.needs(1)) {
    const Tensor used = embedding(rows.clamp(0), backward.saved(3)).to(wide.dtype());
    grads[1] = where(rows >= 0, members.unsqueeze(1).bmm(used.unsqueeze(2)).view(rows.shape()), 0);
  }
  if (!backward.needs(0)) return grads;
  members.mul_(backward.saved(2).unsqueeze(1));
  grads[0] = summed_by_row(members, rows.unsqueeze(1), count, scales_by_frequency);
  return grads;
}

}  // namespace

Bags embed_bags(const Tensor& input, const Tensor& weight, const EmbeddingBagOptions& options) {
  const std::optional<std::int64_t> padding = check_embedding(bag_op, input, weight, options.padding_idx);
  check_bag_options(input, weight, options);
  const Tensor bounds = bag_bounds(input, options);
  const Device device = weight.device();
  const Dims shape{bounds.numel() - 1, weight.size(1)};
  Bags bags;
  bags.result = allocate(bag_op, shape, weight.dtype(), device);
  if (options.max_norm) limit_row_norms(bag_op, weight, input, *options.max_norm, options.norm_type);

  Tensor rows = allocate(bag_op, input.shape(), int64, device);
  launch::Call check(bag_rows_definition, device);
  check.input(input)
      .number(weight.size(0), int64)
      .number(padding.value_or(-1), int64)
      .output(rows)
      .map(input.shape());
  rows = rows.flatten();
  const Tensor begins = bounds.slice(0, 0, -1).unsqueeze(1);
  const Tensor ends = bounds.slice(0, 1).unsqueeze(1);
  const TensorOptions integers{.dtype = int64, .device = device};
  bags.owners =
      input.dim() == 2
          ? arange(0, shape[0], 1, integers).unsqueeze(1).expand(input.shape()).flatten().contiguous()
          : searchsorted(ends.squeeze(1), arange(0, rows.numel(), 1, integers), {.right = true});
  const Tensor sizes = zeros(bounds.numel(), integers).index_add_(0, bags.owners, (rows >= 0).to(int64));
  bags.sizes = sizes.slice(0, 0, -1);

  const bool is_max = options.mode == "max";
  const Dims bag_steps{1, 0};
  const Dims column_steps{0, weight.stride(1)};
  launch::Call call(is_max ? bag_max_definition : bag_sum_definition, device);
  call.input(begins).input(ends).counter({&shape, &bag_steps}).counter({&shape, &column_steps});
  call.number(rows.numel(), int64).number(weight.stride(0), int64).table(weight).table(rows);
  const auto run = [&](const Tensor& scales_or_winners) {
    const bool is_done =
        launch::try_bags_by_rows({weight, rows, bounds, bags.result, scales_or_winners}, is_max);
    is_done ? call.note() : call.map(shape);
  };
  if (is_max) {
    bags.winners = allocate(bag_op, shape, int64, device);
    call.output(bags.result).output(bags.winners);
    run(bags.winners);
    if (tracks(weight)) {
      record(bag_op, {weight}, {bags.result}, {bags.winners},
             [count = weight.size(0)](const Backward& backward) -> Gradients {
               return {summed_by_row(backward.grad(), backward.saved(0), count, false)};
             });
    }
    return bags;
  }

  const Tensor given = options.per_sample_weights.defined() ? options.per_sample_weights.flatten() : Tensor();
  const Tensor scales = allocate(bag_op, rows.shape(), float64, device);
  if (options.mode == "mean") {
    scales.copy_(sizes.clamp(1).take(bags.owners)).reciprocal_();
  } else if (given.defined()) {
    scales.copy_(given.detach());
  } else {
    scales.fill_(1);
  }
  call.table(scales).output(bags.result);
  run(scales);
  if (tracks(weight, given)) {
    record(bag_op, {weight, given}, {bags.result},
           {rows, bags.owners, scales, needs_grad(given) ? weight : Tensor()},
           [count = weight.size(0), by_frequency = options.scale_grad_by_freq](const Backward& backward) {
             return bag_sum_gradients(backward, count, by_frequency);
           });
  }
  return bags;
}

}  // namespace kiln::ops

namespace kiln {

Tensor nn::functional::embedding_bag(const Tensor& input, const Tensor& weight,
                                     const EmbeddingBagOptions& options) {
  return ops::embed_bags(input, weight, options).result;
}

}  // namespace kiln
