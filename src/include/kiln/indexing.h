#pragma once

// Reading and writing by position, running sums, sorts and searches, as functions. Where Tensor has a method
// of the same name, that describes it.

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "kiln/tensor.h"

namespace kiln {

struct BucketizeOptions {
  bool out_int32 = false;
  /// A value goes after the elements that equal it, not before them.
  bool right = false;
};

struct SearchsortedOptions {
  bool out_int32 = false;
  /// A value goes after the elements that equal it, not before them.
  bool right = false;
  /// The order that sorts the sequence, if it is not sorted: its `argsort`.
  Tensor sorter{};
};

struct IsinOptions {
  bool invert = false;
};

struct UniqueOptions {
  bool return_inverse = false;
  bool return_counts = false;
  /// Compares whole slices along this dimension. Without it, the input is flattened.
  std::optional<std::int64_t> dim{};
};

/// What was not asked for is undefined.
struct UniqueResult {
  Tensor values;
  /// For each element or slice of the input, its position in `values`.
  Tensor inverse;
  Tensor counts;
};

struct EmbeddingOptions {
  /// The rows that are used and have a greater norm are first scaled down to this, in the weight itself.
  std::optional<double> max_norm{};
  double norm_type = 2;
  /// Divides a row's gradient by the number of times that the input names it.
  bool scale_grad_by_freq = false;
};

struct EmbeddingBagOptions {
  /// Where each bag of a 1-dim input starts. A 2-dim input has a bag in each row, and takes none.
  Tensor offsets{};
  std::optional<double> max_norm{};
  double norm_type = 2;
  bool scale_grad_by_freq = false;
  /// "sum", "mean" or "max".
  std::string_view mode = "mean";
  /// Has the input's shape, and multiplies each row before a sum.
  Tensor per_sample_weights{};
  /// The offsets have one more element, which is the end of the last bag.
  bool include_last_offset = false;
  /// This row is left out of every bag.
  std::optional<std::int64_t> padding_idx{};
};

inline Tensor index_select(const Tensor& input, std::int64_t dim, const Tensor& index) {
  return input.index_select(dim, index);
}
inline Tensor index_add(const Tensor& input, std::int64_t dim, const Tensor& index, const Tensor& source,
                        const AlphaOptions& options = {}) {
  return input.index_add(dim, index, source, options);
}
inline Tensor gather(const Tensor& input, std::int64_t dim, const Tensor& index) {
  return input.gather(dim, index);
}
inline Tensor scatter(const Tensor& input, std::int64_t dim, const Tensor& index, const Operand& src) {
  return input.scatter(dim, index, src);
}
inline Tensor scatter_add(const Tensor& input, std::int64_t dim, const Tensor& index, const Tensor& src) {
  return input.scatter_add(dim, index, src);
}
inline Tensor masked_select(const Tensor& input, const Tensor& mask) { return input.masked_select(mask); }
inline Tensor nonzero(const Tensor& input) { return input.nonzero(); }
inline Tensor repeat_interleave(const Tensor& input, const Operand& repeats,
                                std::optional<std::int64_t> dim = {}) {
  return input.repeat_interleave(repeats, dim);
}
/// Each position `i`, `repeats[i]` times.
KILN_API Tensor repeat_interleave(const Tensor& repeats);
inline Tensor tril(const Tensor& input, std::int64_t diagonal = 0) { return input.tril(diagonal); }
inline Tensor triu(const Tensor& input, std::int64_t diagonal = 0) { return input.triu(diagonal); }
inline Tensor cumsum(const Tensor& input, std::int64_t dim, const DTypeOptions& options = {}) {
  return input.cumsum(dim, options);
}
inline ValuesIndices sort(const Tensor& input, std::int64_t dim = -1, bool descending = false) {
  return input.sort(dim, descending);
}
inline Tensor argsort(const Tensor& input, std::int64_t dim = -1, bool descending = false) {
  return input.argsort(dim, descending);
}
inline ValuesIndices topk(const Tensor& input, std::int64_t k, std::int64_t dim = -1, bool largest = true,
                          bool sorted = true) {
  return input.topk(k, dim, largest, sorted);
}

// Square brackets that hold only tensors, as ATen has them. An undefined tensor stands for `:`, and a 0-dim
// one is not read on the host, so `index` always copies.
KILN_API Tensor index(const Tensor& input, TensorList indices);
KILN_API Tensor index_put(const Tensor& input, TensorList indices, const Tensor& values,
                          bool accumulate = false);
KILN_API Tensor index_put_(const Tensor& input, TensorList indices, const Tensor& values,
                           bool accumulate = false);

/// A copy in which slice `index[i]` along `dim` is slice `i` of `source`.
inline Tensor index_copy(const Tensor& input, std::int64_t dim, const Tensor& index, const Tensor& source) {
  return input.index_copy(dim, index, source);
}
/// A copy in which those slices hold a number or a 0-dim tensor.
inline Tensor index_fill(const Tensor& input, std::int64_t dim, const Tensor& index, const Operand& value) {
  return input.index_fill(dim, index, value);
}
/// A copy whose elements under the mask are the first ones of `source`. It waits for the current stream.
inline Tensor masked_scatter(const Tensor& input, const Tensor& mask, const Tensor& source) {
  return input.masked_scatter(mask, source);
}
/// The elements at these row-major positions.
inline Tensor take(const Tensor& input, const Tensor& index) { return input.take(index); }
/// `gather`, with the other dimensions broadcast. Without `dim`, both tensors are flattened.
KILN_API Tensor take_along_dim(const Tensor& input, const Tensor& indices,
                               std::optional<std::int64_t> dim = {});
/// The coordinates of the elements that are not zero: one vector for each dimension.
KILN_API std::vector<Tensor> where(const Tensor& condition);

/// `scatter`, where the values for one place are combined by "sum", "prod", "mean", "amax" or "amin".
KILN_API Tensor scatter_reduce(const Tensor& input, std::int64_t dim, const Tensor& index, const Tensor& src,
                               std::string_view reduce, const ScatterReduceOptions& options = {});
KILN_API Tensor scatter_reduce_(const Tensor& input, std::int64_t dim, const Tensor& index, const Tensor& src,
                                std::string_view reduce, const ScatterReduceOptions& options = {});

/// Where each value would go in the last dimension of the sequence. That is a vector, or has a row for each
/// row of `input`.
KILN_API Tensor searchsorted(const Tensor& sorted_sequence, const Operand& input,
                             const SearchsortedOptions& options = {});
/// Where each value would go among the increasing boundaries.
KILN_API Tensor bucketize(const Operand& input, const Tensor& boundaries,
                          const BucketizeOptions& options = {});
/// Whether each element is among the test elements. One of the two may be a number.
KILN_API Tensor isin(const Operand& elements, const Operand& test_elements, const IsinOptions& options = {});

// The data decides the size of these three, so they wait for the current stream.
/// How often each integer from 0 up occurs in a vector, or the sum of its weights.
KILN_API Tensor bincount(const Tensor& input, const Tensor& weights = {}, std::int64_t minlength = 0);
/// The different values, in order. Every NaN differs from every other.
KILN_API UniqueResult unique(const Tensor& input, const UniqueOptions& options = {});
/// The first of each run of equal values.
KILN_API UniqueResult unique_consecutive(const Tensor& input, const UniqueOptions& options = {});

namespace nn::functional {

/// `pad` has the amounts before and after each dimension, from the last one backwards; a negative amount
/// crops. `mode` is "constant", which fills with `value` or 0, "reflect", "replicate" or "circular".
KILN_API Tensor pad(const Tensor& input, const Dims& pad, std::string_view mode = "constant",
                    std::optional<Scalar> value = {});
/// The rows of `weight` that `input` names. The row `padding_idx` gets no gradient.
KILN_API Tensor embedding(const Tensor& input, const Tensor& weight,
                          std::optional<std::int64_t> padding_idx = {});
KILN_API Tensor embedding(const Tensor& input, const Tensor& weight, std::optional<std::int64_t> padding_idx,
                          const EmbeddingOptions& options);
/// The sum, mean or maximum of the rows of `weight` that each bag of `input` names. An empty bag gives zeros.
KILN_API Tensor embedding_bag(const Tensor& input, const Tensor& weight,
                              const EmbeddingBagOptions& options = {});
/// Adds a last dimension that is 1 at each element's value. -1 classes means one more than the greatest
/// value, which waits for the current stream.
KILN_API Tensor one_hot(const Tensor& tensor, std::int64_t num_classes = -1);

}  // namespace nn::functional

using nn::functional::embedding;
using nn::functional::embedding_bag;
using nn::functional::one_hot;
using nn::functional::pad;

}  // namespace kiln
