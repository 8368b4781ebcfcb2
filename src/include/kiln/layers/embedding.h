#pragma once

// Tables of learned vectors.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "kiln/indexing.h"
#include "kiln/module.h"

namespace kiln::nn {

class KILN_API Embedding : public Layer {
 public:
  struct Options {
    /// This row starts as zeros and gets no gradient.
    std::optional<std::int64_t> padding_idx{};
    /// A call first scales the rows that it uses down to this norm, in the weight itself.
    std::optional<double> max_norm{};
    double norm_type = 2;
    bool scale_grad_by_freq = false;
  };

  Embedding(std::int64_t num_embeddings, std::int64_t embedding_dim)
      : Embedding(num_embeddings, embedding_dim, {}) {}
  Embedding(std::int64_t num_embeddings, std::int64_t embedding_dim, const Options& options);
  /// The weight shares the memory of `embeddings`, whose row `padding_idx` stays as it is.
  static Embedding from_pretrained(const Tensor& embeddings, bool freeze = true) {
    return from_pretrained(embeddings, freeze, {});
  }
  static Embedding from_pretrained(const Tensor& embeddings, bool freeze, const Options& options);

  Tensor forward(const Tensor& input) const override;
  std::string extra_repr() const override;

  Tensor& weight;

 private:
  Embedding(const Tensor& embeddings, bool freeze, const Options& options);

  Options options_;
};

/// The sum, mean or maximum of each bag of rows.
class KILN_API EmbeddingBag : public Layer {
 public:
  struct Options {
    std::optional<double> max_norm{};
    double norm_type = 2;
    bool scale_grad_by_freq = false;
    /// "sum", "mean" or "max".
    std::string_view mode = "mean";
    bool include_last_offset = false;
    /// This row starts as zeros and is left out of every bag.
    std::optional<std::int64_t> padding_idx{};
  };

  EmbeddingBag(std::int64_t num_embeddings, std::int64_t embedding_dim)
      : EmbeddingBag(num_embeddings, embedding_dim, {}) {}
  EmbeddingBag(std::int64_t num_embeddings, std::int64_t embedding_dim, const Options& options);

  /// Each row of `input` is a bag.
  Tensor forward(const Tensor& input) const override { return forward(input, {}); }
  /// `offsets` has the start of each bag in a 1-dim input.
  Tensor forward(const Tensor& input, const Tensor& offsets, const Tensor& per_sample_weights = {}) const;
  Tensor operator()(const Tensor& input, const Tensor& offsets, const Tensor& per_sample_weights = {}) const {
    return forward(input, offsets, per_sample_weights);
  }
  using Layer::operator();
  std::string extra_repr() const override;

  Tensor& weight;

 private:
  EmbeddingBagOptions options_;
};

}  // namespace kiln::nn
