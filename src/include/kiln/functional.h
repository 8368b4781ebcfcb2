#pragma once

// The functions of neural networks, as in `torch.nn.functional`. They are also visible as `kiln::NAME`.

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "kiln/activations.h"
#include "kiln/elementwise.h"
#include "kiln/losses.h"
#include "kiln/matmul.h"
#include "kiln/tensor.h"

namespace kiln {

struct AttentionOptions {
  /// Broadcasts to the scores: bool, true where a key takes part; or a float that is added to them.
  Tensor attn_mask{};
  double dropout_p = 0;
  /// Query `i` sees keys 0 to `i`.
  bool is_causal = false;
  /// Multiplies the scores; by default, one over the root of the query's last size.
  std::optional<double> scale{};
  /// Lets several heads of the query, along dimension -3, share one of the key and the value.
  bool enable_gqa = false;
};

struct InterpolateOptions {
  /// The result's size along each axis, or one number for all. Give either this or `scale_factor`.
  Dims size{};
  std::vector<double> scale_factor{};
  /// "nearest", "nearest-exact" or "area"; or "linear" for sequences, "bilinear", "bicubic" or "lanczos" for
  /// images, and "trilinear" for volumes.
  std::string_view mode = "nearest";
  std::optional<bool> align_corners{};
  /// Takes the scale from the rounded size instead of from `scale_factor`.
  bool recompute_scale_factor = false;
  /// Shrinks by averaging all the pixels that a result covers.
  bool antialias = false;
};

namespace nn::functional {

inline Tensor softmax(const Tensor& input, std::int64_t dim, std::optional<DType> dtype = {}) {
  return input.softmax(dim, dtype);
}
inline Tensor log_softmax(const Tensor& input, std::int64_t dim, std::optional<DType> dtype = {}) {
  return input.log_softmax(dim, dtype);
}

/// Normalises over the last dimensions, which must be `normalized_shape`, then scales and shifts.
KILN_API Tensor layer_norm(const Tensor& input, const Dims& normalized_shape, const Tensor& weight = {},
                           const Tensor& bias = {}, double eps = 1e-5);
/// Divides by the `p`-norm over `dim`, or by `eps` if that is greater.
KILN_API Tensor normalize(const Tensor& input, double p = 2, const Dims& dim = 1, double eps = 1e-12);

/// `softmax(query @ key.mT * scale + mask) @ value`. A query that may see no key gives zeros.
KILN_API Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                             const AttentionOptions& options = {});

/// Resizes [N, C, L], [N, C, H, W] or [N, C, D, H, W]:
/// `interpolate(x, {.size = {224, 224}, .mode = "bilinear"})`.
KILN_API Tensor interpolate(const Tensor& input, const InterpolateOptions& options);

}  // namespace nn::functional

using nn::functional::interpolate;
using nn::functional::layer_norm;
using nn::functional::log_softmax;
using nn::functional::normalize;
using nn::functional::scaled_dot_product_attention;
using nn::functional::softmax;

}  // namespace kiln
