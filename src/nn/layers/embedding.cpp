#include "kiln/layers/embedding.h"

#include "core/tensor_impl.h"
#include "kiln/creation.h"
#include "nn/layers/shared.h"

namespace kiln::nn {
namespace {

/// Counted from the start.
std::optional<std::int64_t> checked_padding_row(OpName op, std::optional<std::int64_t> row,
                                                std::int64_t rows) {
  if (!row) return {};
  if (*row < -rows || *row >= rows) fail(op, "padding_idx {} is out of range for {} embeddings", *row, rows);
  return *row < 0 ? *row + rows : *row;
}

[[gnu::cold]] Tensor embedding_table(OpName op, std::int64_t rows, std::int64_t columns,
                                     std::optional<std::int64_t> padding_idx) {
  Tensor table =
      randn({checked_size(op, "num_embeddings", rows), checked_size(op, "embedding_dim", columns)});
  if (const auto row = checked_padding_row(op, padding_idx, rows)) table[*row].zero_();
  return table;
}

[[gnu::cold]] std::string describe_row_scaling(std::optional<double> max_norm, double norm_type,
                                               bool scale_grad_by_freq) {
  std::string text;
  if (max_norm) text += fmt::format(", max_norm={}", python_float(max_norm));
  if (norm_type != 2) text += fmt::format(", norm_type={}", python_float(norm_type));
  if (scale_grad_by_freq) text += ", scale_grad_by_freq=True";
  return text;
}

[[gnu::cold]] std::string describe_padding_row(std::optional<std::int64_t> row) {
  return row ? fmt::format(", padding_idx={}", *row) : "";
}

}  // namespace

[[gnu::cold]] Embedding::Embedding(std::int64_t num_embeddings, std::int64_t embedding_dim,
                                   const Options& options)
    : weight(register_parameter(
          "weight", embedding_table("Embedding", num_embeddings, embedding_dim, options.padding_idx))),
      options_(options) {
  options_.padding_idx = checked_padding_row("Embedding", options.padding_idx, num_embeddings);
}

Embedding Embedding::from_pretrained(const Tensor& embeddings, bool freeze, const Options& options) {
  constexpr OpName op = "Embedding::from_pretrained";
  const Dims& shape = impl(embeddings, op).shape;
  if (shape.size() != 2) fail(op, "expected a matrix, got shape {}", shape);
  return {embeddings.detach(), freeze, options};
}

[[gnu::cold]] Embedding::Embedding(const Tensor& embeddings, bool freeze, const Options& options)
    : weight(register_parameter("weight", embeddings)), options_(options) {
  weight.requires_grad_(!freeze);
  options_.padding_idx = checked_padding_row("Embedding", options.padding_idx, weight.size(0));
}

Tensor Embedding::forward(const Tensor& input) const {
  return embedding(input, weight, options_.padding_idx,
                   {options_.max_norm, options_.norm_type, options_.scale_grad_by_freq});
}

[[gnu::cold]] std::string Embedding::extra_repr() const {
  return fmt::format(
      "{}, {}{}{}", weight.size(0), weight.size(1), describe_padding_row(options_.padding_idx),
      describe_row_scaling(options_.max_norm, options_.norm_type, options_.scale_grad_by_freq));
}

[[gnu::cold]] EmbeddingBag::EmbeddingBag(std::int64_t num_embeddings, std::int64_t embedding_dim,
                                         const Options& options)
    : weight(register_parameter(
          "weight", embedding_table("EmbeddingBag", num_embeddings, embedding_dim, options.padding_idx))),
      options_{.max_norm = options.max_norm,
               .norm_type = options.norm_type,
               .scale_grad_by_freq = options.scale_grad_by_freq,
               .mode = checked_choice("EmbeddingBag", "mode", options.mode, {"sum", "mean", "max"}),
               .include_last_offset = options.include_last_offset,
               .padding_idx = checked_padding_row("EmbeddingBag", options.padding_idx, num_embeddings)} {}

Tensor EmbeddingBag::forward(const Tensor& input, const Tensor& offsets,
                             const Tensor& per_sample_weights) const {
  EmbeddingBagOptions options = options_;
  options.offsets = offsets;
  options.per_sample_weights = per_sample_weights;
  return embedding_bag(input, weight, options);
}

[[gnu::cold]] std::string EmbeddingBag::extra_repr() const {
  return fmt::format("{}, {}{}, mode='{}'{}", weight.size(0), weight.size(1),
                     describe_row_scaling(options_.max_norm, options_.norm_type, options_.scale_grad_by_freq),
                     options_.mode, describe_padding_row(options_.padding_idx));
}

}  // namespace kiln::nn
