#pragma once

// What embedding and embedding_bag share, and the results that only ATen returns.

#include "core/errors.h"
#include "kiln/indexing.h"

namespace kiln::ops {

/// Checks the weight, the indices and `padding_idx`, which it returns counted from the start.
std::optional<std::int64_t> check_embedding(OpName op, const Tensor& input, const Tensor& weight,
                                            std::optional<std::int64_t> padding_idx);

/// Scales down, in place and outside the gradient graph, the rows that `indices` names and whose norm is
/// above `max_norm`.
void limit_row_norms(OpName op, const Tensor& weight, const Tensor& indices, double max_norm,
                     double norm_type);

/// Divides each row of `grad`, in place, by the number of times that `indices` names it.
void divide_by_frequency(const Tensor& grad, const Tensor& indices);

struct Bags {
  Tensor result;
  /// For each index, its bag.
  Tensor owners;
  /// For each bag, how many members it has besides padding.
  Tensor sizes;
  /// For the maximum only: the row that each element of the result came from, or -1.
  Tensor winners;
};

Bags embed_bags(const Tensor& input, const Tensor& weight, const EmbeddingBagOptions& options);

}  // namespace kiln::ops
