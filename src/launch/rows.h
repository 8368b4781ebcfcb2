#pragma once

// Launching the operations of templates/rows.h, such as softmax.

#include <cstdint>
#include <span>

#include "launch/call.h"

namespace kiln::launch {

enum class RowOperation : std::uint8_t {
  softmax,
  /// A row that is all -inf gives zeros.
  masked_softmax,
  log_softmax,
  layer_norm,
  rms_norm,
  /// The result has one element for each row: the log-probability of its target.
  cross_entropy,
  /// The input of these three is the forward result, which for cross entropy is `log_softmax`'s.
  softmax_backward,
  log_softmax_backward,
  cross_entropy_backward,
  layer_norm_backward,
  rms_norm_backward,
};

/// Contiguous tensors. Those that the operation does not have are undefined. Only `result` and `moments` are
/// written, and they overlap no other. The floating-point ones may differ in dtype, so long as they compute
/// in the same one.
struct RowOperands {
  Tensor input;
  Tensor result;
  /// For cross entropy, that of each row's loss, or one for all rows.
  Tensor grad{};
  Tensor weight{};
  Tensor bias{};
  /// In the dtype of the computation. A normalisation may give each row's mean and reciprocal deviation, as
  /// [rows, 2]. Its backward with a weight needs `parameter_sums_shape`.
  Tensor moments{};
  double epsilon = 0;

  /// For cross entropy: each row's class, and the divisor of a mean in the dtype of the computation.
  Tensor targets{};
  Tensor divisor{};
  std::int64_t ignore_index = 0;
};

/// A recipe of the map family that computes the rows, in place of `RowOperands::input`. The results have the
/// bits that running it first would give. The rows are dense, and the operation `takes_prologue`.
struct RowPrologue {
  /// Element [row, column] is `start + row * row_stride + column * column_stride` elements from the tensor's
  /// first. A counter has no tensor, and that offset is its value.
  struct Operand {
    Tensor tensor;
    std::int64_t row_stride = 0;
    std::int64_t column_stride = 0;
    std::int64_t start = 0;
  };
  struct Number {
    DType dtype;
    std::uint64_t bits;
  };

  /// Its `build` calls `build_rows` with the recipe.
  const Definition* definition;
  /// Of the recipe's first result, which is the row's element and is not stored.
  DType dtype;
  std::span<const Operand> inputs;
  /// For its further results. Each is exactly an input, or apart from them all and from the row's result.
  std::span<const Operand> outputs{};
  std::span<const Number> numbers{};
  /// It only reads them.
  std::span<const Tensor> tables{};
};

constexpr bool takes_prologue(RowOperation operation) { return operation <= RowOperation::rms_norm; }
/// How many inputs, further outputs, numbers and tables a prologue may have together.
inline constexpr int max_prologue_arguments = Signature::max_slots - 7;

const Definition& row_definition(RowOperation operation);

/// Makes the builder's recipe that of the operation, after the prologue if there is one.
void build_rows(RecipeBuilder& builder, RowOperation operation, const jit::Recipe* prologue = nullptr);

/// [parts, parameters, length]. Summed over its first dimension, it holds the weight's gradient and, for
/// layer norm, then the bias's.
Dims parameter_sums_shape(RowOperation operation, const Tensor& input, int first);

/// A row is the dimensions from `first` up to `last`, exclusive.
void run_rows(RowOperation operation, const RowOperands& operands, int first, int last,
              const RowPrologue* prologue = nullptr);

}  // namespace kiln::launch
