#pragma once

// Reductions as functions. Where Tensor has a method of the same name, that describes it. An empty `dim`
// means every dimension.

#include <concepts>
#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>

#include "kiln/tensor.h"

namespace kiln {

inline Tensor sum(const Tensor& input, const Dims& dim = {}, bool keepdim = false,
                  const DTypeOptions& options = {}) {
  return input.sum(dim, keepdim, options);
}
inline Tensor mean(const Tensor& input, const Dims& dim = {}, bool keepdim = false,
                   const DTypeOptions& options = {}) {
  return input.mean(dim, keepdim, options);
}
inline Tensor prod(const Tensor& input, const Dims& dim = {}, bool keepdim = false,
                   const DTypeOptions& options = {}) {
  return input.prod(dim, keepdim, options);
}
inline Tensor amax(const Tensor& input, const Dims& dim = {}, bool keepdim = false) {
  return input.amax(dim, keepdim);
}
inline Tensor amin(const Tensor& input, const Dims& dim = {}, bool keepdim = false) {
  return input.amin(dim, keepdim);
}
inline Tensor max(const Tensor& input) { return input.max(); }
inline ValuesIndices max(const Tensor& input, std::int64_t dim, bool keepdim = false) {
  return input.max(dim, keepdim);
}
inline Tensor max(const Tensor& input, const Tensor& other) { return input.max(other); }
inline Tensor min(const Tensor& input) { return input.min(); }
inline ValuesIndices min(const Tensor& input, std::int64_t dim, bool keepdim = false) {
  return input.min(dim, keepdim);
}
inline Tensor min(const Tensor& input, const Tensor& other) { return input.min(other); }
inline Tensor argmax(const Tensor& input, std::optional<std::int64_t> dim = {}, bool keepdim = false) {
  return input.argmax(dim, keepdim);
}
inline Tensor argmin(const Tensor& input, std::optional<std::int64_t> dim = {}, bool keepdim = false) {
  return input.argmin(dim, keepdim);
}
inline Tensor all(const Tensor& input) { return input.all(); }
inline Tensor all(const Tensor& input, const Dims& dim, bool keepdim = false) {
  return input.all(dim, keepdim);
}
inline Tensor any(const Tensor& input) { return input.any(); }
inline Tensor any(const Tensor& input, const Dims& dim, bool keepdim = false) {
  return input.any(dim, keepdim);
}
inline Tensor var(const Tensor& input, const Dims& dim = {}, const VarOptions& options = {}) {
  return input.var(dim, options);
}
template <std::same_as<bool> Bool>
Tensor var(const Tensor& input, const Dims& dim, Bool unbiased, bool keepdim = false) {
  return input.var(dim, unbiased, keepdim);
}
inline Tensor std(const Tensor& input, const Dims& dim = {}, const VarOptions& options = {}) {
  return input.std(dim, options);
}
template <std::same_as<bool> Bool>
Tensor std(const Tensor& input, const Dims& dim, Bool unbiased, bool keepdim = false) {
  return input.std(dim, unbiased, keepdim);
}
inline Tensor logsumexp(const Tensor& input, const Dims& dim, bool keepdim = false) {
  return input.logsumexp(dim, keepdim);
}
inline Tensor norm(const Tensor& input, double p = 2, const Dims& dim = {}, bool keepdim = false,
                   const DTypeOptions& options = {}) {
  return input.norm(p, dim, keepdim, options);
}
inline bool equal(const Tensor& input, const Tensor& other) { return input.equal(other); }
inline bool allclose(const Tensor& input, const Tensor& other, double rtol = 1e-5, double atol = 1e-8,
                     bool equal_nan = false) {
  return input.allclose(other, rtol, atol, equal_nan);
}

/// How many elements are not zero, as int64.
KILN_API Tensor count_nonzero(const Tensor& input, const Dims& dim = {});
// These leave out NaN.
KILN_API Tensor nansum(const Tensor& input, const Dims& dim = {}, bool keepdim = false,
                       const DTypeOptions& options = {});
KILN_API Tensor nanmean(const Tensor& input, const Dims& dim = {}, bool keepdim = false,
                        const DTypeOptions& options = {});
// Of two middle elements the median is the lower, and it is NaN if any element is.
KILN_API Tensor median(const Tensor& input);
KILN_API ValuesIndices median(const Tensor& input, std::int64_t dim, bool keepdim = false);
// Both results in one pass: `auto [variance, mean] = var_mean(a, 1);`.
KILN_API std::pair<Tensor, Tensor> var_mean(const Tensor& input, const Dims& dim = {},
                                            const VarOptions& options = {});
KILN_API std::pair<Tensor, Tensor> std_mean(const Tensor& input, const Dims& dim = {},
                                            const VarOptions& options = {});

struct AminmaxOptions {
  /// Every dimension if absent.
  std::optional<std::int64_t> dim{};
  bool keepdim = false;
};

struct MinMax {
  Tensor min;
  Tensor max;
};

/// The least and the greatest elements, in one pass.
KILN_API MinMax aminmax(const Tensor& input, const AminmaxOptions& options = {});
/// The sum of a matrix's diagonal.
KILN_API Tensor trace(const Tensor& input);

namespace linalg {

/// The order may be 0, negative or infinite.
KILN_API Tensor vector_norm(const Tensor& input, double ord = 2, const Dims& dim = {}, bool keepdim = false,
                            const DTypeOptions& options = {});
// The order is "fro", 1, -1 or an infinity. Those that need singular values are refused.
KILN_API Tensor matrix_norm(const Tensor& input, std::string_view ord = "fro", const Dims& dim = {-2, -1},
                            bool keepdim = false, const DTypeOptions& options = {});
KILN_API Tensor matrix_norm(const Tensor& input, double ord, const Dims& dim = {-2, -1}, bool keepdim = false,
                            const DTypeOptions& options = {});
/// `vector_norm` over one dimension and `matrix_norm` over two. With no order it is the Euclidean norm.
KILN_API Tensor norm(const Tensor& input, std::optional<double> ord = {}, const Dims& dim = {},
                     bool keepdim = false, const DTypeOptions& options = {});

}  // namespace linalg

}  // namespace kiln
