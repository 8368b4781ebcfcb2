#pragma once

// Weights kept as int8, for inference. These are not public: a model makes and uses them.

#include <cstdint>

#include "kiln/tensor.h"

namespace kiln::ops {

/// A matrix with a scale for each 32 elements of a row, in 8.5 bits an element. Both tensors have the same
/// form on every device, so `to(device)` moves it. See Note [Quantised weights].
struct QuantisedWeight {
  Tensor values;
  Tensor scales;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
};

Dims quantised_values_shape(std::int64_t rows, std::int64_t columns);
Dims quantised_scales_shape(const Dims& values);

/// From a floating-point matrix. An element errs by at most 0.4% of the largest in its group. A group that
/// holds an infinity or a NaN becomes all NaN.
QuantisedWeight quantise_weight(const Tensor& weight);

/// `linear`, for input of float32 or a half type, whose dtype the result has. The bias is undefined, or a
/// vector of that dtype. The CPU rounds the input to 12 bits in the weight's groups, so there an infinity in
/// a row makes its results NaN. Throws if a gradient would be needed.
Tensor quantised_linear(const Tensor& input, const QuantisedWeight& weight, const Tensor& bias = {});

/// `embedding`: the rows that `indices` name, as `dtype`.
Tensor quantised_embedding(const Tensor& indices, const QuantisedWeight& weight, DType dtype = float32);

}  // namespace kiln::ops
