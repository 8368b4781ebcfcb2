#pragma once

// The functions of neural networks, as in `torch.nn.functional`. They are also visible as `kiln::NAME`.

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "kiln/elementwise.h"
#include "kiln/matmul.h"
#include "kiln/tensor.h"

namespace kiln {

struct GeluOptions {
  /// "none" or "tanh".
  std::string_view approximate = "none";
};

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
  /// The result's height and width, or one number for both. Give either this or `scale_factor`.
  Dims size{};
  std::vector<double> scale_factor{};
  /// "nearest", "nearest-exact" or "bilinear".
  std::string_view mode = "nearest";
  std::optional<bool> align_corners{};
  /// Takes the scale from the rounded size instead of from `scale_factor`.
  bool recompute_scale_factor = false;
  /// Shrinks by averaging all the pixels that a result covers.
  bool antialias = false;
};

struct LossOptions {
  /// "mean", "sum" or "none".
  std::string_view reduction = "mean";
};

struct NllLossOptions {
  /// One for each class.
  Tensor weight{};
  /// A target with this value adds nothing, and does not count in the mean.
  std::int64_t ignore_index = -100;
  std::string_view reduction = "mean";
};

struct CrossEntropyOptions {
  Tensor weight{};
  std::int64_t ignore_index = -100;
  std::string_view reduction = "mean";
  /// The part of the target that is spread evenly over the classes.
  double label_smoothing = 0;
};

namespace nn::functional {

using kiln::relu;
using kiln::sigmoid;
using kiln::tanh;

inline Tensor softmax(const Tensor& input, std::int64_t dim, std::optional<DType> dtype = {}) {
  return input.softmax(dim, dtype);
}
inline Tensor log_softmax(const Tensor& input, std::int64_t dim, std::optional<DType> dtype = {}) {
  return input.log_softmax(dim, dtype);
}

KILN_API Tensor leaky_relu(const Tensor& input, double negative_slope = 0.01, bool inplace = false);
KILN_API Tensor gelu(const Tensor& input, const GeluOptions& options = {});
KILN_API Tensor silu(const Tensor& input, bool inplace = false);

/// Zeroes each element with probability `p`, and divides the others by `1 - p`.
KILN_API Tensor dropout(const Tensor& input, double p = 0.5, bool training = true, bool inplace = false);

/// Normalises over the last dimensions, which must be `normalized_shape`, then scales and shifts.
KILN_API Tensor layer_norm(const Tensor& input, const Dims& normalized_shape, const Tensor& weight = {},
                           const Tensor& bias = {}, double eps = 1e-5);
/// Divides by the `p`-norm over `dim`, or by `eps` if that is greater.
KILN_API Tensor normalize(const Tensor& input, double p = 2, const Dims& dim = 1, double eps = 1e-12);

/// `softmax(query @ key.mT * scale + mask) @ value`. A query that may see no key gives zeros.
KILN_API Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                             const AttentionOptions& options = {});

/// Resizes images of shape [N, C, H, W]: `interpolate(x, {.size = {224, 224}, .mode = "bilinear"})`.
KILN_API Tensor interpolate(const Tensor& input, const InterpolateOptions& options);

/// `input` holds logits, of shape [C] or [N, C, ...]. `target` holds class indices, and lacks that C; or it
/// holds probabilities, and has the input's shape.
KILN_API Tensor cross_entropy(const Tensor& input, const Tensor& target,
                              const CrossEntropyOptions& options = {});
/// `input` holds log-probabilities, and `target` class indices.
KILN_API Tensor nll_loss(const Tensor& input, const Tensor& target, const NllLossOptions& options = {});
KILN_API Tensor mse_loss(const Tensor& input, const Tensor& target, const LossOptions& options = {});

}  // namespace nn::functional

using nn::functional::cross_entropy;
using nn::functional::dropout;
using nn::functional::gelu;
using nn::functional::interpolate;
using nn::functional::layer_norm;
using nn::functional::leaky_relu;
using nn::functional::log_softmax;
using nn::functional::mse_loss;
using nn::functional::nll_loss;
using nn::functional::normalize;
using nn::functional::scaled_dot_product_attention;
using nn::functional::silu;
using nn::functional::softmax;

}  // namespace kiln
