#include "ops/nn/taps.h"

namespace kiln::ops {
namespace {

using jit::Expr;
using launch::RecipeBuilder;

/// The place of a tap's offset among the arguments. Its weight follows.
int tap_argument(int axes, int axis, int tap) { return 2 + 2 * (tap * axes + axis); }

/// A pixel of the source, as far as the earlier axes have chosen it.
struct TapReach {
  Expr offset;
  Expr exists{};

  TapReach moved_by(const Expr& step) const {
    return {offset + step, exists.defined() ? exists & (step >= 0) : step >= 0};
  }
};

Expr weighted_from(const RecipeBuilder& builder, int axes, int axis, const TapReach& reach, bool may_miss) {
  if (axis == axes) {
    const jit::Table source = builder.table(0);
    return cast(may_miss ? load(source, reach.offset, reach.exists) : load(source, reach.offset),
                builder.value(3).type());
  }
  Expr sum;
  for (int tap = 0; tap < (builder.argument_count() - 2) / (2 * axes); ++tap) {
    const int at = tap_argument(axes, axis, tap);
    const Expr term = builder.value(at + 1) *
                      weighted_from(builder, axes, axis + 1, reach.moved_by(builder.value(at)), may_miss);
    sum = tap == 0 ? term : sum + term;
  }
  return sum;
}

TapReach first_reach(const RecipeBuilder& builder, int axes) {
  TapReach reach{builder.value(1)};
  for (int axis = 0; axis < axes; ++axis) reach = reach.moved_by(builder.value(tap_argument(axes, axis, 0)));
  return reach;
}

/// The result's gradient comes last.
void build_tap_spread(RecipeBuilder& builder) {
  const int axes = (builder.argument_count() - 3) / 2;
  Expr share = builder.value(builder.argument_count() - 1);
  for (int axis = 0; axis < axes; ++axis) share = share * builder.value(tap_argument(axes, axis, 0) + 1);
  const TapReach reach = first_reach(builder, axes);
  builder.effect(accumulate(builder.table(0), reach.offset, share, reach.exists));
}

constexpr launch::Definition spread_definition = launch::define<build_tap_spread>("interpolate", "spread");

const launch::Registration taps_registration{&spread_definition};

}  // namespace

Expr weighted_taps(const RecipeBuilder& builder, int axes, bool may_miss) {
  return weighted_from(builder, axes, 0, {builder.value(1)}, may_miss);
}

Expr first_tap(const RecipeBuilder& builder, int axes) {
  return load(builder.table(0), first_reach(builder, axes).offset);
}

Expr cubic_weight(const Expr& distance, double a) {
  const Expr& x = distance;
  return where(x <= 1, ((a + 2) * x - (a + 3)) * x * x + 1, ((a * x - 5 * a) * x + 8 * a) * x - 4 * a);
}

Expr cubic_slope(const Expr& distance, double a) {
  const Expr& x = distance;
  return where(x <= 1, (3 * (a + 2) * x - 2 * (a + 3)) * x, (3 * a * x - 10 * a) * x + 8 * a);
}

TapCall::TapCall(const launch::Definition& definition, const Tensor& source, const Dims& result_shape,
                 const std::vector<Taps>& taps, bool lists_taps)
    : call_(definition, source.device()), shape_(result_shape) {
  const int axes = static_cast<int>(taps.size());
  for (int axis = 0; axis < axes; ++axis) shape_.insert(axis, lists_taps ? 1 : taps[axis].offsets.size(0));
  plane_steps_ = Dims::filled(shape_.size(), 0);
  for (int axis = 0; axis < axes; ++axis) {
    const TensorImpl& list = impl(taps[axis].offsets);
    Dims& steps = tap_steps_[axis] = plane_steps_;
    steps[axis] = list.strides[0];
    for (int d = 1; d < list.rank(); ++d) steps[axes + d - 1] = list.shape[d] == 1 ? 0 : list.strides[d];
  }
  plane_steps_[axes] = source.stride(0);
  plane_steps_[axes + 1] = source.stride(1);
  call_.table(source).counter({&shape_, &plane_steps_});
  for (std::int64_t tap = 0; tap < (lists_taps ? taps[0].offsets.size(0) : 1); ++tap) {
    for (int axis = 0; axis < axes; ++axis) {
      for (const Tensor* list : {&taps[axis].offsets, &taps[axis].weights})
        call_.input(*list, {&shape_, &tap_steps_[axis]}, tap * tap_steps_[axis][axis]);
    }
  }
}

void spread_over_taps(const Tensor& grad, const std::vector<Taps>& taps, const Tensor& sums) {
  TapCall spread(spread_definition, sums, grad.shape(), taps, false);
  spread.call().input(grad).promoted(sums.dtype()).serial().map(spread.shape());
}

}  // namespace kiln::ops
