#pragma once

#include "autograd/history.h"
#include "core/promotion.h"
#include "core/tensor_impl.h"

namespace kiln::ops {

inline const TensorImpl& float_tensor(OpName op, const Tensor& tensor) {
  const TensorImpl& self = impl(tensor, op);
  if (!is_floating_point(self.dtype)) fail(op, "expected a floating-point dtype, got {}", self.dtype);
  return self;
}

/// `name` is a parameter that must lie between 0 and 1.
inline void check_fraction(OpName op, std::string_view name, double value) {
  if (!(value >= 0 && value <= 1)) fail(op, "{} must be between 0 and 1, got {}", name, value);
}

/// One size for each of `count` axes, from that many or from one for all. The upper bound keeps every index
/// that the kernels form within 64 bits.
inline Dims for_each_axis(OpName op, std::string_view name, const Dims& sizes, int count,
                          std::int64_t least) {
  constexpr std::string_view choices[] = {"", " or two", " or three"};
  if (sizes.size() != 1 && sizes.size() != count)
    fail(op, "{} must be one number{}, got {}", name, choices[count - 1], sizes);
  for (const std::int64_t size : sizes) {
    if (size < least || size > INT32_MAX)
      fail(op, "{} must be between {} and {}, got {}", name, least, INT32_MAX, sizes);
  }
  return sizes.size() == count ? sizes : Dims::filled(count, sizes[0]);
}

/// The names of the last `count` dimensions of a sequence, an image or a volume.
constexpr std::string_view axis_names(int count) {
  return count == 1 ? "L" : count == 2 ? "H, W" : "D, H, W";
}

/// A normalisation's weight, bias or running statistic, which may be undefined. For a half input it may be
/// float32.
inline void check_parameter(OpName op, std::string_view name, const Tensor& parameter, const Dims& shape,
                            const TensorImpl& input) {
  if (!parameter.defined()) return;
  const TensorImpl& self = impl(parameter);
  if (self.shape != shape)
    fail(op, "{} must have shape {} for an input of shape {}, got {}", name, shape, input.shape, self.shape);
  if (self.dtype != input.dtype && self.dtype != compute_dtype(input.dtype))
    fail(op, "{} must have the input's dtype {}, got {}", name, input.dtype, self.dtype);
  if (self.device != input.device)
    fail(op, "{} must be on the input's device {}, got {}", name, input.device, self.device);
}

/// A normalisation's two running statistics, of which it may have both or, unless they `are_needed`, neither.
inline void check_running(OpName op, const Tensor& mean, const Tensor& variance, const TensorImpl& input,
                          bool are_needed) {
  check_parameter(op, "running_mean", mean, input.shape[1], input);
  check_parameter(op, "running_var", variance, input.shape[1], input);
  if (mean.defined() != variance.defined()) fail(op, "running_mean and running_var must be given together");
  if (are_needed && !mean.defined()) fail(op, "running_mean and running_var are needed when not training");
  if (tracks(mean, variance)) fail(op, "running_mean and running_var cannot require grad; detach them");
}

}  // namespace kiln::ops
