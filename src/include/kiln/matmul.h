#pragma once

// Products of matrices and vectors, whose operands have one dtype that is not bool; and distances.

#include <cstdint>
#include <optional>
#include <string_view>

#include "kiln/tensor.h"

namespace kiln {

/// Multiplies the last two dimensions and broadcasts the rest. A vector is a row on the left, and a column on
/// the right.
inline Tensor matmul(const Tensor& input, const Tensor& other) { return input.matmul(other); }
/// Of two matrices.
inline Tensor mm(const Tensor& input, const Tensor& mat2) { return input.mm(mat2); }
/// Of two equally long batches of matrices.
inline Tensor bmm(const Tensor& input, const Tensor& mat2) { return input.bmm(mat2); }
/// `beta * input + alpha * (mat1 @ mat2)`.
inline Tensor addmm(const Tensor& input, const Tensor& mat1, const Tensor& mat2,
                    const AddmmOptions& options = {}) {
  return input.addmm(mat1, mat2, options);
}
/// Of two vectors.
inline Tensor dot(const Tensor& input, const Tensor& other) { return input.dot(other); }
/// Each element of one vector times each of the other. The dtypes are promoted.
inline Tensor outer(const Tensor& input, const Tensor& vec2) { return input.outer(vec2); }
/// Of a matrix and a vector.
KILN_API Tensor mv(const Tensor& input, const Tensor& vec);
/// `beta * input + alpha * (mat @ vec)`.
KILN_API Tensor addmv(const Tensor& input, const Tensor& mat, const Tensor& vec,
                      const AddmmOptions& options = {});
KILN_API Tensor addmv_(const Tensor& input, const Tensor& mat, const Tensor& vec,
                       const AddmmOptions& options = {});
/// `beta * input + alpha * bmm(batch1, batch2)`.
KILN_API Tensor baddbmm(const Tensor& input, const Tensor& batch1, const Tensor& batch2,
                        const AddmmOptions& options = {});
KILN_API Tensor baddbmm_(const Tensor& input, const Tensor& batch1, const Tensor& batch2,
                         const AddmmOptions& options = {});

/// A sum of products in Einstein's notation: `einsum("bij,bjk->bik", {a, b})`. `path` gives the order of the
/// products as pairs of positions in the list of operands, where each product replaces its pair at the end.
KILN_API Tensor einsum(std::string_view equation, TensorList operands, List<std::int64_t> path = {});
/// Sums the products over the last `dims` dimensions of `a` and the first ones of `b`.
KILN_API Tensor tensordot(const Tensor& a, const Tensor& b, std::int64_t dims = 2);
/// The same over these dimensions of each, in pairs.
KILN_API Tensor tensordot(const Tensor& a, const Tensor& b, const Dims& dims_a, const Dims& dims_b);

namespace linalg {

/// The cross products of the vectors along `dim`, which has size 3. The other dimensions broadcast.
KILN_API Tensor cross(const Tensor& input, const Tensor& other, std::int64_t dim = -1);

}  // namespace linalg

/// The `p`-norm of the difference between each row of [..., P, M] and each of [..., R, M], as [..., P, R].
KILN_API Tensor cdist(const Tensor& x1, const Tensor& x2, double p = 2);

namespace nn::functional {

/// `input @ weight.T + bias`.
KILN_API Tensor linear(const Tensor& input, const Tensor& weight, const Tensor& bias = {});
/// `input1 @ weight[i] @ input2 + bias[i]` for each feature `i` of the result.
KILN_API Tensor bilinear(const Tensor& input1, const Tensor& input2, const Tensor& weight,
                         const Tensor& bias = {});
/// The cosine of the angle between the vectors along `dim`. A norm below `eps` counts as `eps`.
KILN_API Tensor cosine_similarity(const Tensor& x1, const Tensor& x2, std::int64_t dim = 1,
                                  double eps = 1e-8);
/// The distance between each pair of a matrix's rows: the part of `cdist` above the diagonal, row by row.
KILN_API Tensor pdist(const Tensor& input, double p = 2);

}  // namespace nn::functional

using nn::functional::bilinear;
using nn::functional::cosine_similarity;
using nn::functional::linear;
using nn::functional::pdist;

}  // namespace kiln
