#pragma once

// Reading and writing by position, running sums and sorts, as functions. Tensor's methods of the same names
// describe them.

#include <cstdint>
#include <optional>
#include <string_view>

#include "kiln/tensor.h"

namespace kiln {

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

namespace nn::functional {

/// `pad` has the amounts before and after each dimension, from the last one backwards; a negative amount
/// crops. `mode` is "constant", which fills with `value` or 0, "reflect" or "replicate".
KILN_API Tensor pad(const Tensor& input, const Dims& pad, std::string_view mode = "constant",
                    std::optional<Scalar> value = {});
/// The rows of `weight` that `input` names. The row `padding_idx` gets no gradient.
KILN_API Tensor embedding(const Tensor& input, const Tensor& weight,
                          std::optional<std::int64_t> padding_idx = {});
/// Adds a last dimension that is 1 at each element's value. -1 classes means one more than the greatest
/// value, which waits for the current stream.
KILN_API Tensor one_hot(const Tensor& tensor, std::int64_t num_classes = -1);

}  // namespace nn::functional

using nn::functional::embedding;
using nn::functional::one_hot;
using nn::functional::pad;

}  // namespace kiln
