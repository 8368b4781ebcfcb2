#pragma once

// Resampling. Along each axis, a result pixel is a weighted sum of a few source pixels: its taps. A small
// kernel of the operation lists the taps of an axis, and the kernels here only follow the lists.
//
// These take the source as a table, the offset of each of its planes, and then for each listed tap an offset
// and a weight along each axis.

#include <vector>

#include "launch/call.h"

namespace kiln::ops {

/// Both are contiguous and of shape [window, ...], where the rest has the result's rank and broadcasts to it.
struct Taps {
  /// Negative for a tap that adds nothing.
  Tensor offsets;
  Tensor weights;
};

/// The weighted sum over the listed taps. With `may_miss`, offsets may be negative.
jit::Expr weighted_taps(const launch::RecipeBuilder& builder, int axes, bool may_miss);
/// The pixel of the first tap, unweighted.
jit::Expr first_tap(const launch::RecipeBuilder& builder, int axes);

/// Keys' cubic filter with parameter `a`, at a distance from 0 to 2, and its derivative.
jit::Expr cubic_weight(const jit::Expr& distance, double a);
jit::Expr cubic_slope(const jit::Expr& distance, double a);

/// A call that has been given a source and its taps. It runs over one dimension for each axis, followed by
/// the result's dimensions.
class TapCall {
 public:
  /// With `lists_taps`, all of a window's taps are arguments, and the leading dimensions have size 1.
  /// Otherwise one is, and they count the taps.
  TapCall(const launch::Definition& definition, const Tensor& source, const Dims& result_shape,
          const std::vector<Taps>& taps, bool lists_taps);

  launch::Call& call() { return call_; }
  const Dims& shape() const { return shape_; }

 private:
  launch::Call call_;
  Dims shape_;
  Dims plane_steps_;
  Dims tap_steps_[3];
};

/// Adds each element of the result's gradient to its taps in `sums`, which is like the source but not of a
/// half type.
void spread_over_taps(const Tensor& grad, const std::vector<Taps>& taps, const Tensor& sums);

}  // namespace kiln::ops
