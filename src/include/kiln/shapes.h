#pragma once

// Views and copies as functions. Where Tensor has a method of the same name, that describes it.

#include <cstdint>
#include <optional>
#include <string_view>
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

inline Tensor ravel(const Tensor& input) { return input.ravel(); }
inline Tensor broadcast_to(const Tensor& input, const Dims& size) { return input.broadcast_to(size); }
inline std::vector<Tensor> split_with_sizes(const Tensor& input, List<std::int64_t> split_sizes,
                                            std::int64_t dim = 0) {
  return input.split_with_sizes(split_sizes, dim);
}

/// Views of the pieces between these positions.
KILN_API std::vector<Tensor> tensor_split(const Tensor& input, List<std::int64_t> indices,
                                          std::int64_t dim = 0);
/// The positions, or if it is 0-dim the number of pieces, are read from an int64 tensor.
KILN_API std::vector<Tensor> tensor_split(const Tensor& input, const Tensor& indices_or_sections,
                                          std::int64_t dim = 0);

namespace detail {
KILN_API std::vector<Tensor> split_into_sections(const Tensor& input, std::int64_t sections,
                                                 std::int64_t dim);
}  // namespace detail

/// Exactly that many views, whose sizes differ by at most 1. A template, so that `{2}` is a position.
template <Integer Count>
std::vector<Tensor> tensor_split(const Tensor& input, Count sections, std::int64_t dim = 0) {
  return detail::split_into_sections(input, static_cast<std::int64_t>(sections), dim);
}

/// Views of the tensors in their common shape.
KILN_API std::vector<Tensor> broadcast_tensors(TensorList tensors);
/// Views of vectors, each along its own dimension of a grid. "xy" swaps the first two dimensions.
KILN_API std::vector<Tensor> meshgrid(TensorList tensors, std::string_view indexing = "ij");
/// A row for each way of taking one element from each vector.
KILN_API Tensor cartesian_prod(TensorList tensors);

// The tensor, or a view with added dimensions of size 1: [n] becomes [1, n], and then [1, n, 1].
KILN_API Tensor atleast_1d(const Tensor& input);
KILN_API Tensor atleast_2d(const Tensor& input);
KILN_API Tensor atleast_3d(const Tensor& input);

/// Joins vectors end to end, and larger tensors along dimension 1.
KILN_API Tensor hstack(TensorList tensors);
/// Joins along dimension 0. A vector is a row.
KILN_API Tensor vstack(TensorList tensors);
/// Joins along dimension 2.
KILN_API Tensor dstack(TensorList tensors);
/// Joins along dimension 1. A vector is a column.
KILN_API Tensor column_stack(TensorList tensors);

/// The matrix with a vector on its diagonal, or a copy of a matrix's diagonal.
KILN_API Tensor diag(const Tensor& input, std::int64_t diagonal = 0);
/// Zeros whose `diagonal(offset, dim1, dim2)` is the input.
KILN_API Tensor diag_embed(const Tensor& input, std::int64_t offset = 0, std::int64_t dim1 = -2,
                           std::int64_t dim2 = -1);
/// Turns `k` quarter turns, from the first of the two dimensions towards the second.
KILN_API Tensor rot90(const Tensor& input, std::int64_t k = 1, const Dims& dims = {0, 1});

// A copy of `input` in which the view of the same name and arguments holds `src`.
KILN_API Tensor select_scatter(const Tensor& input, const Tensor& src, std::int64_t dim, std::int64_t index);
KILN_API Tensor slice_scatter(const Tensor& input, const Tensor& src, std::int64_t dim = 0,
                              std::optional<std::int64_t> start = {}, std::optional<std::int64_t> end = {},
                              std::int64_t step = 1);
KILN_API Tensor diagonal_scatter(const Tensor& input, const Tensor& src, std::int64_t offset = 0,
                                 std::int64_t dim1 = 0, std::int64_t dim2 = 1);
KILN_API Tensor as_strided_scatter(const Tensor& input, const Tensor& src, const Dims& size,
                                   const Dims& stride, std::optional<std::int64_t> storage_offset = {});

namespace nn::functional {

/// From [..., C * r * r, H, W] to [..., C, H * r, W * r].
KILN_API Tensor pixel_shuffle(const Tensor& input, std::int64_t upscale_factor);
/// The reverse of `pixel_shuffle`.
KILN_API Tensor pixel_unshuffle(const Tensor& input, std::int64_t downscale_factor);
/// Cuts the channels of [N, C, ...] into groups, and takes one from each group in turn.
KILN_API Tensor channel_shuffle(const Tensor& input, std::int64_t groups);

}  // namespace nn::functional

using nn::functional::channel_shuffle;
using nn::functional::pixel_shuffle;
using nn::functional::pixel_unshuffle;

}  // namespace kiln
