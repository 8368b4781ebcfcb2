#pragma once

// Copying the pixels of sliding windows side by side, and back. A small kernel lists the offsets to read
// along each axis, so the one that moves the data only follows the lists.

#include "core/tensor_impl.h"

namespace kiln::ops {

/// Tap `t` of window `w` lies over pixel `w * stride + t * dilation - padding`.
struct WindowAxis {
  std::int64_t pixels = 1;
  std::int64_t windows = 1;
  std::int64_t kernel = 1;
  std::int64_t stride = 1;
  std::int64_t padding = 0;
  std::int64_t dilation = 1;

  /// From the first tap to the last.
  std::int64_t reach(OpName op) const { return checked_multiply(op, dilation, kernel - 1); }
  /// Sets `windows` to as many as fit, and returns whether any does.
  bool fit_windows(OpName op);
};

// In a list, -1 stands for a zero.

/// [kernel, windows]: the offset of the pixel under each tap.
Tensor list_pixels(OpName op, const WindowAxis& axis, std::int64_t pixel_stride, Device device);
/// [slots, pixels]: the offsets of the taps that lie over each pixel. With `by_tap`, slot `t` is tap `t`.
/// Otherwise there may be fewer slots.
Tensor list_taps(OpName op, const WindowAxis& axis, std::int64_t window_stride, std::int64_t tap_stride,
                 bool by_tap, Device device);

struct ListedCopy {
  Dims shape;
  /// How each dimension moves through the source, besides what the lists say, and through the target.
  Dims source_steps;
  Dims target_steps;
  /// So many leading dimensions are added up.
  int summed = 0;

  /// The lists broadcast to the shape.
  void run(const Tensor& source, TensorList lists, const Tensor& target) const;
};

}  // namespace kiln::ops
