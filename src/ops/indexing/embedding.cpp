// Looking up rows of a weight.

#include "ops/indexing/embedding.h"

#include "kiln/creation.h"
#include "kiln/elementwise.h"
#include "ops/indexing/selection.h"

namespace kiln {
namespace {

constexpr launch::Definition embedding_definition = launch::define<ops::build_read>("embedding");

const launch::Registration embedding_registration{&embedding_definition};

}  // namespace

std::optional<std::int64_t> ops::check_embedding(OpName op, const Tensor& input, const Tensor& weight,
                                                 std::optional<std::int64_t> padding_idx) {
  if (impl(weight, op).rank() != 2) fail(op, "the weight must be 2-dim, got shape {}", weight.shape());
  check_index(op, weight, input);
  if (!padding_idx) return {};
  const std::int64_t rows = weight.size(0);
  if (*padding_idx < -rows || *padding_idx >= rows)
    fail(op, "padding_idx {} is out of range for {} rows", *padding_idx, rows);
  return *padding_idx < 0 ? *padding_idx + rows : *padding_idx;
}

void ops::limit_row_norms(OpName op, const Tensor& weight, const Tensor& indices, double max_norm,
                          double norm_type) {
  check_embedding(op, indices, weight, {});
  if (!weight.is_floating_point()) fail(op, "max_norm needs a floating-point weight, got {}", weight.dtype());
  const NoGradGuard no_grad;
  const Tensor named = indices.flatten();
  const Tensor rows = embedding(named, weight);
  const Tensor norms = rows.norm(norm_type, 1, true, {.dtype = float64});
  // PyTorch's margin. A row that is named twice is written twice, with the same values.
  const Tensor scales = where(norms > max_norm, max_norm / (norms + 1e-7), 1);
  weight.index_copy_(0, named, rows.mul_(scales));
}

void ops::divide_by_frequency(const Tensor& grad, const Tensor& indices) {
  const Tensor named = indices.flatten();
  const Tensor counts = zeros(grad.size(0), {.dtype = int64, .device = grad.device()});
  add_to_selected("embedding", scatter_add_definition, counts, Selection::along(0, named.shape()), {named},
                  1);
  grad.div_(counts.clamp_(1).unsqueeze(1));
}

Tensor nn::functional::embedding(const Tensor& input, const Tensor& weight,
                                 std::optional<std::int64_t> padding_idx) {
  return embedding(input, weight, padding_idx, {});
}

Tensor nn::functional::embedding(const Tensor& input, const Tensor& weight,
                                 std::optional<std::int64_t> padding_idx, const EmbeddingOptions& options) {
  constexpr OpName op = "embedding";
  const std::optional<std::int64_t> padding = ops::check_embedding(op, input, weight, padding_idx);
  ops::Selection selection{.shape = input.shape(),
                           .walks = Dims::filled(impl(input).rank(), ops::Selection::by_index),
                           .indexed = 0};
  selection.shape.push_back(weight.size(1));
  selection.walks.push_back(1);
  checked_numel(op, selection.shape);
  if (options.max_norm) ops::limit_row_norms(op, weight, input, *options.max_norm, options.norm_type);
  const Tensor index = ops::with_trailing_ones(op, input, 1);
  Tensor result = ops::read_untracked(embedding_definition, weight, selection, {index},
                                      contiguous_strides(selection.shape));
  if (!ops::tracks(weight)) return result;
  ops::record(op, {weight}, {result}, {index},
              [selection, padding, scales = options.scale_grad_by_freq,
               shape = weight.shape()](const ops::Backward& backward) -> ops::Gradients {
                // A sum that is still to be divided may not fit a half type.
                const auto spread = scales ? ops::spread_gradient : ops::gradient_of_selected;
                const Tensor grad = spread(backward.grad(), shape, selection, {backward.saved(0)});
                if (padding) grad[*padding].zero_();
                if (scales) ops::divide_by_frequency(grad, backward.saved(0));
                return {grad};
              });
  return result;
}

}  // namespace kiln
