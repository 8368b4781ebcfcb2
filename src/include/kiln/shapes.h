#pragma once

// Views and copies as functions. Tensor's methods of the same names describe them.

#include <cstdint>
#include <optional>
#include <vector>

#include "kiln/tensor.h"

namespace kiln {

/// Joins tensors along a dimension that they have.
KILN_API Tensor cat(TensorList tensors, std::int64_t dim = 0);
/// Joins tensors of one shape along a new dimension.
KILN_API Tensor stack(TensorList tensors, std::int64_t dim = 0);

inline Tensor reshape(const Tensor& input, const Dims& shape) { return input.reshape(shape); }
inline Tensor flatten(const Tensor& input, std::int64_t start_dim = 0, std::int64_t end_dim = -1) {
  return input.flatten(start_dim, end_dim);
}
inline Tensor unflatten(const Tensor& input, std::int64_t dim, const Dims& sizes) {
  return input.unflatten(dim, sizes);
}
inline Tensor squeeze(const Tensor& input) { return input.squeeze(); }
inline Tensor squeeze(const Tensor& input, const Dims& dim) { return input.squeeze(dim); }
inline Tensor unsqueeze(const Tensor& input, std::int64_t dim) { return input.unsqueeze(dim); }
inline Tensor permute(const Tensor& input, const Dims& dims) { return input.permute(dims); }
inline Tensor transpose(const Tensor& input, std::int64_t dim0, std::int64_t dim1) {
  return input.transpose(dim0, dim1);
}
inline Tensor t(const Tensor& input) { return input.t(); }
inline Tensor movedim(const Tensor& input, const Dims& source, const Dims& destination) {
  return input.movedim(source, destination);
}
inline Tensor narrow(const Tensor& input, std::int64_t dim, std::int64_t start, std::int64_t length) {
  return input.narrow(dim, start, length);
}
inline Tensor select(const Tensor& input, std::int64_t dim, std::int64_t index) {
  return input.select(dim, index);
}
inline Tensor as_strided(const Tensor& input, const Dims& size, const Dims& stride,
                         std::optional<std::int64_t> storage_offset = {}) {
  return input.as_strided(size, stride, storage_offset);
}
inline Tensor diagonal(const Tensor& input, std::int64_t offset = 0, std::int64_t dim1 = 0,
                       std::int64_t dim2 = 1) {
  return input.diagonal(offset, dim1, dim2);
}
template <Integer Size>
std::vector<Tensor> split(const Tensor& input, Size split_size, std::int64_t dim = 0) {
  return input.split(split_size, dim);
}
inline std::vector<Tensor> split(const Tensor& input, const Dims& sizes, std::int64_t dim = 0) {
  return input.split(sizes, dim);
}
template <Integer Size>
std::vector<Tensor> split(const Tensor& input, const std::vector<Size>& sizes, std::int64_t dim = 0) {
  return input.split(sizes, dim);
}
inline std::vector<Tensor> chunk(const Tensor& input, std::int64_t chunks, std::int64_t dim = 0) {
  return input.chunk(chunks, dim);
}
inline std::vector<Tensor> unbind(const Tensor& input, std::int64_t dim = 0) { return input.unbind(dim); }
inline Tensor detach(const Tensor& input) { return input.detach(); }
inline Tensor clone(const Tensor& input, const FormatOptions& options = {}) { return input.clone(options); }
inline Tensor tile(const Tensor& input, const Dims& dims) { return input.tile(dims); }
inline Tensor flip(const Tensor& input, const Dims& dims) { return input.flip(dims); }
inline Tensor roll(const Tensor& input, const Dims& shifts, const Dims& dims = {}) {
  return input.roll(shifts, dims);
}

}  // namespace kiln
