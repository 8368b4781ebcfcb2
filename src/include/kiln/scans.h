#pragma once

// Running totals and extremes along a dimension, and the differences that undo a running sum.

#include <cstdint>

#include "kiln/tensor.h"

namespace kiln {

inline Tensor cumprod(const Tensor& input, std::int64_t dim, const DTypeOptions& options = {}) {
  return input.cumprod(dim, options);
}
/// `log(cumsum(exp(input)))`, without overflow.
inline Tensor logcumsumexp(const Tensor& input, std::int64_t dim) { return input.logcumsumexp(dim); }
// The greatest or the least element so far, and its index. NaN beats every number, and the last of equals
// wins.
inline ValuesIndices cummax(const Tensor& input, std::int64_t dim) { return input.cummax(dim); }
inline ValuesIndices cummin(const Tensor& input, std::int64_t dim) { return input.cummin(dim); }

/// Each element less the one before it, `n` times over; for bools, whether they differ. `prepend` and
/// `append` are joined to the input first.
KILN_API Tensor diff(const Tensor& input, std::int64_t n = 1, std::int64_t dim = -1,
                     const Tensor& prepend = {}, const Tensor& append = {});

}  // namespace kiln
