#pragma once

// Batch normalisation, as in `torch.nn.functional`. It is also visible as `kiln::batch_norm`.

#include <optional>

#include "kiln/tensor.h"

namespace kiln {

struct BatchNormOptions {
  /// Normalises by the batch's own statistics, and moves the running ones towards them.
  bool training = false;
  /// The batch's share of the new running statistics. Without one, all batches count equally, which takes
  /// `num_batches_tracked`.
  std::optional<double> momentum = 0.1;
  double eps = 1e-5;
  /// Added to the normalised input in the same pass. It has the input's shape and dtype.
  Tensor residual{};
  /// Ends that pass with ReLU.
  bool relu = false;
  /// One int64, which training raises by 1 without a launch of its own.
  Tensor num_batches_tracked{};
};

namespace nn::functional {

/// `input` is [N, C, ...], and the other tensors are [C], in the input's dtype or, for a half type, in
/// float32. In training the running statistics may be undefined. The result is channels-last if the input is.
KILN_API Tensor batch_norm(const Tensor& input, const Tensor& running_mean, const Tensor& running_var,
                           const Tensor& weight = {}, const Tensor& bias = {},
                           const BatchNormOptions& options = {});

}  // namespace nn::functional

using nn::functional::batch_norm;

}  // namespace kiln
