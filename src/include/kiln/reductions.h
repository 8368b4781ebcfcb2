#pragma once

// Reductions as functions. Tensor's methods of the same names describe them.

#include <concepts>
#include <cstdint>
#include <optional>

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

}  // namespace kiln
