#pragma once

// Losses, as in `torch.nn.functional`. They are also visible as `kiln::NAME`.

#include <cstdint>
#include <string_view>

#include "kiln/tensor.h"

namespace kiln {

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

struct SmoothL1LossOptions {
  std::string_view reduction = "mean";
  /// The error below which the loss is quadratic.
  double beta = 1;
};

struct HuberLossOptions {
  std::string_view reduction = "mean";
  /// The error below which the loss is quadratic, and the slope beyond it.
  double delta = 1;
};

struct BinaryCrossEntropyOptions {
  /// Multiplies each element's loss, and broadcasts to the input.
  Tensor weight{};
  std::string_view reduction = "mean";
};

struct BinaryCrossEntropyWithLogitsOptions {
  Tensor weight{};
  std::string_view reduction = "mean";
  /// Multiplies the loss of the positive class, and broadcasts to the input.
  Tensor pos_weight{};
};

struct KlDivOptions {
  /// Also "batchmean", the sum divided by the size of dimension 0.
  std::string_view reduction = "mean";
  /// The target holds logarithms too.
  bool log_target = false;
};

namespace nn::functional {

/// `input` holds logits, of shape [C] or [N, C, ...]. `target` holds class indices, and lacks that C; or it
/// holds probabilities, and has the input's shape.
KILN_API Tensor cross_entropy(const Tensor& input, const Tensor& target,
                              const CrossEntropyOptions& options = {});
/// `input` holds log-probabilities, and `target` class indices.
KILN_API Tensor nll_loss(const Tensor& input, const Tensor& target, const NllLossOptions& options = {});
KILN_API Tensor mse_loss(const Tensor& input, const Tensor& target, const LossOptions& options = {});
KILN_API Tensor l1_loss(const Tensor& input, const Tensor& target, const LossOptions& options = {});
KILN_API Tensor smooth_l1_loss(const Tensor& input, const Tensor& target,
                               const SmoothL1LossOptions& options = {});
KILN_API Tensor huber_loss(const Tensor& input, const Tensor& target, const HuberLossOptions& options = {});
/// Both hold probabilities. One outside [0, 1] is an error, which a GPU throws at the next synchronisation.
KILN_API Tensor binary_cross_entropy(const Tensor& input, const Tensor& target,
                                     const BinaryCrossEntropyOptions& options = {});
KILN_API Tensor binary_cross_entropy_with_logits(const Tensor& input, const Tensor& target,
                                                 const BinaryCrossEntropyWithLogitsOptions& options = {});
/// `input` holds log-probabilities, and `target` probabilities.
KILN_API Tensor kl_div(const Tensor& input, const Tensor& target, const KlDivOptions& options = {});

}  // namespace nn::functional

using nn::functional::binary_cross_entropy;
using nn::functional::binary_cross_entropy_with_logits;
using nn::functional::cross_entropy;
using nn::functional::huber_loss;
using nn::functional::kl_div;
using nn::functional::l1_loss;
using nn::functional::mse_loss;
using nn::functional::nll_loss;
using nn::functional::smooth_l1_loss;

}  // namespace kiln
