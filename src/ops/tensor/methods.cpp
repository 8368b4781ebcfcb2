// The methods that only pass the tensor to the function of the same name.

#include "kiln/creation.h"
#include "kiln/elementwise.h"
#include "kiln/indexing.h"
#include "kiln/matmul.h"
#include "kiln/reductions.h"
#include "kiln/scans.h"
#include "kiln/shapes.h"

namespace kiln {

Tensor Tensor::isclose(const Tensor& other, double rtol, double atol, bool equal_nan) const {
  return kiln::isclose(*this, other, rtol, atol, equal_nan);
}
Tensor Tensor::count_nonzero(const Dims& dim) const { return kiln::count_nonzero(*this, dim); }
Tensor Tensor::nansum(const Dims& dim, bool keepdim, const DTypeOptions& options) const {
  return kiln::nansum(*this, dim, keepdim, options);
}
Tensor Tensor::nanmean(const Dims& dim, bool keepdim, const DTypeOptions& options) const {
  return kiln::nanmean(*this, dim, keepdim, options);
}
Tensor Tensor::median() const { return kiln::median(*this); }
ValuesIndices Tensor::median(std::int64_t dim, bool keepdim) const {
  return kiln::median(*this, dim, keepdim);
}
Tensor Tensor::trace() const { return kiln::trace(*this); }
Tensor Tensor::diff(std::int64_t n, std::int64_t dim, const Tensor& prepend, const Tensor& append) const {
  return kiln::diff(*this, n, dim, prepend, append);
}
Tensor Tensor::diag(std::int64_t diagonal) const { return kiln::diag(*this, diagonal); }
Tensor Tensor::diag_embed(std::int64_t offset, std::int64_t dim1, std::int64_t dim2) const {
  return kiln::diag_embed(*this, offset, dim1, dim2);
}
Tensor Tensor::rot90(std::int64_t k, const Dims& dims) const { return kiln::rot90(*this, k, dims); }
Tensor Tensor::select_scatter(const Tensor& src, std::int64_t dim, std::int64_t index) const {
  return kiln::select_scatter(*this, src, dim, index);
}
Tensor Tensor::slice_scatter(const Tensor& src, std::int64_t dim, std::optional<std::int64_t> start,
                             std::optional<std::int64_t> end, std::int64_t step) const {
  return kiln::slice_scatter(*this, src, dim, start, end, step);
}
Tensor Tensor::take_along_dim(const Tensor& indices, std::optional<std::int64_t> dim) const {
  return kiln::take_along_dim(*this, indices, dim);
}
Tensor Tensor::scatter_reduce(std::int64_t dim, const Tensor& index, const Tensor& src,
                              std::string_view reduce, const ScatterReduceOptions& options) const {
  return kiln::scatter_reduce(*this, dim, index, src, reduce, options);
}
Tensor Tensor::scatter_reduce_(std::int64_t dim, const Tensor& index, const Tensor& src,
                               std::string_view reduce, const ScatterReduceOptions& options) const {
  return kiln::scatter_reduce_(*this, dim, index, src, reduce, options);
}
Tensor Tensor::bincount(const Tensor& weights, std::int64_t minlength) const {
  return kiln::bincount(*this, weights, minlength);
}
Tensor Tensor::mv(const Tensor& vec) const { return kiln::mv(*this, vec); }
Tensor Tensor::addmv(const Tensor& mat, const Tensor& vec, const AddmmOptions& options) const {
  return kiln::addmv(*this, mat, vec, options);
}
Tensor Tensor::baddbmm(const Tensor& batch1, const Tensor& batch2, const AddmmOptions& options) const {
  return kiln::baddbmm(*this, batch1, batch2, options);
}
Tensor Tensor::bernoulli(const GeneratorOptions& options) const { return kiln::bernoulli(*this, options); }
Tensor Tensor::bernoulli_(const Operand& p, const GeneratorOptions& options) const {
  return kiln::bernoulli_(*this, p, options);
}
Tensor Tensor::multinomial(std::int64_t num_samples, bool replacement,
                           const GeneratorOptions& options) const {
  return kiln::multinomial(*this, num_samples, replacement, options);
}

}  // namespace kiln
