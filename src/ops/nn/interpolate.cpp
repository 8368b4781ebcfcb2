// Resizing images. Along each axis, a result pixel is a weighted sum of a few source pixels: its taps. One
// small kernel lists the taps of an axis, and the others only follow the lists.

#include <cmath>

#include "autograd/history.h"
#include "core/promotion.h"
#include "kiln/creation.h"
#include "kiln/functional.h"
#include "ops/reductions/reduction.h"

namespace kiln {
namespace {

using jit::Expr;
using jit::Type;
using launch::RecipeBuilder;

constexpr OpName interpolate_op = "interpolate";

/// Manifests store these values.
enum class Filter : std::uint8_t { nearest, nearest_exact, bilinear, bilinear_corners, antialias };

Filter filter_of(const RecipeBuilder& builder) { return static_cast<Filter>(builder.attribute(0)); }
bool is_nearest(Filter filter) { return filter <= Filter::nearest_exact; }

struct Tap {
  /// Negative for a tap that only fills up the window.
  Expr source;
  Expr weight;
};

/// `scale` is source pixels for each result pixel, and `last` the last source pixel.
Tap tap_of(Filter filter, const Expr& pixel, const Expr& tap, const Expr& scale, const Expr& last) {
  const Type real = scale.type();
  const Expr corner = scale * cast(pixel, real);
  const Expr centre = scale * (cast(pixel, real) + 0.5);
  if (is_nearest(filter))
    return {minimum(cast(filter == Filter::nearest ? corner : centre, Type::i64), last), constant(1, real)};
  if (filter != Filter::antialias) {
    const Expr position = filter == Filter::bilinear_corners ? corner : maximum(centre - 0.5, 0);
    const Expr before = minimum(cast(position, Type::i64), last);
    const Expr fraction = minimum(position - cast(before, real), 1);
    return {minimum(before + tap, last), where(tap == 0, 1 - fraction, fraction)};
  }
  // A triangle that is as wide as the pixels which shrink into one. Its weights are normalised afterwards.
  const Expr radius = maximum(scale, 1);
  const Expr source = maximum(cast(centre - radius + 0.5, Type::i64), 0) + tap;
  const Expr is_inside = (source < cast(centre + radius + 0.5, Type::i64)) & (source <= last);
  const Expr height = maximum(1 - abs((cast(source, real) - centre + 0.5) / radius), 0);
  return {where(is_inside, source, -1), where(is_inside, height, 0)};
}

/// Takes `tap_of`'s arguments and the axis's stride, and gives each tap's offset and weight.
void build_taps(RecipeBuilder& builder) {
  const Tap tap =
      tap_of(filter_of(builder), builder.value(0), builder.value(1), builder.value(2), builder.value(3));
  builder.result(where(tap.source < 0, -1, tap.source * builder.value(4)));
  builder.result(tap.weight);
}

// The other kernels take the source as a table, the offset of each image plane, and then for each tap an
// offset and a weight down, and an offset and a weight across.

struct Reach {
  Expr offset;
  Expr weight;
  Expr exists;
};

Reach reach_of(const RecipeBuilder& builder, int down = 0, int across = 0) {
  const Expr row = builder.value(2 + 4 * down);
  const Expr column = builder.value(4 + 4 * across);
  return {builder.value(1) + row + column, builder.value(3 + 4 * down) * builder.value(5 + 4 * across),
          (row >= 0) & (column >= 0)};
}

void finish_pixel(RecipeBuilder& builder, const Expr& value) {
  builder.result(is_floating_point(builder.promoted()) ? value : floor(value + 0.5));
}

/// A window of one or two taps is written out, and a wider one is a reduction.
void build_resize(RecipeBuilder& builder) {
  const jit::Table source = builder.table(0);
  const Filter filter = filter_of(builder);
  if (is_nearest(filter)) return builder.result(load(source, reach_of(builder).offset));
  const auto term = [&](int down, int across) {
    const Reach reach = reach_of(builder, down, across);
    const Expr pixel =
        filter == Filter::antialias ? load(source, reach.offset, reach.exists) : load(source, reach.offset);
    return reach.weight * cast(pixel, reach.weight.type());
  };
  if (filter == Filter::antialias) return finish_pixel(builder, builder.sum({term(0, 0)})[0]);
  finish_pixel(builder, (term(0, 0) + term(0, 1)) + (term(1, 0) + term(1, 1)));
}

/// Runs over each pair of taps; the result's gradient comes last.
void build_spread(RecipeBuilder& builder) {
  const Reach reach = reach_of(builder);
  builder.effect(accumulate(builder.table(0), reach.offset, reach.weight * builder.value(6), reach.exists));
}

constexpr launch::Definition taps_definition = launch::define<build_taps>(interpolate_op, "taps");
constexpr launch::Definition resize_definition = launch::define<build_resize>(interpolate_op);
constexpr launch::Definition spread_definition = launch::define<build_spread>(interpolate_op, "spread");

const launch::Registration interpolate_registration{&taps_definition, &resize_definition, &spread_definition};

/// The height or the width.
struct Axis {
  std::int64_t from;
  std::int64_t to;
  double scale;
};

/// Of shape [window, pixels].
struct Taps {
  Tensor offsets;
  Tensor weights;
};

/// PyTorch, like Pillow, weighs bytes with 16-bit integers that have as many fractional bits as fit, up
/// to 22. Rounding in the same way gives the same pixels.
Tensor in_fixed_point(const Tensor& weights) {
  const Tensor bits = weights.amax().reciprocal().mul(32767.5).log2().ceil().sub(1).clamp({}, 22);
  const Tensor unit = bits.exp2();
  return weights.mul(unit).add(0.5).floor().div(unit);
}

/// The kernels run over [taps down, taps across, N, C, H, W], or over its end.
struct Resize {
  Filter filter;
  Dims source_shape;
  Axis axes[2];

  /// The step that changes one axis, when the width goes first.
  Resize only(int axis) const {
    Resize step = *this;
    const std::int64_t kept = axis == 1 ? axes[0].from : axes[1].to;
    step.axes[1 - axis] = {kept, kept, 1};
    return step;
  }

  Taps taps(int axis, const TensorImpl& source) const {
    const auto [from, to, scale] = axes[axis];
    const double widest =
        scale == 1 ? 1 : std::min(2 * std::ceil(std::max(scale, 1.0)) + 1, static_cast<double>(from));
    const std::int64_t window = filter == Filter::antialias ? static_cast<std::int64_t>(widest)
                                : is_nearest(filter)        ? 1
                                                            : 2;
    const Dims shape{window, to};
    const Dims along_pixels{0, 1};
    const Dims along_taps{1, 0};
    const bool mixes_bytes = source.dtype == uint8 && !is_nearest(filter);
    const DType real = source.dtype == float64 || mixes_bytes ? float64 : float32;
    Taps result{allocate(interpolate_op, shape, int64, source.device),
                allocate(interpolate_op, shape, real, source.device)};
    launch::Call call(taps_definition, source.device);
    call.counter({&shape, &along_pixels}).counter({&shape, &along_taps});
    // PyTorch finds a nearest pixel in float32 whatever the dtype.
    call.number(scale, is_nearest(filter) ? float32 : real)
        .number(from - 1, int64)
        .number(source.strides[2 + axis], int64);
    call.attribute(0, static_cast<int>(filter)).output(result.offsets).output(result.weights).map(shape);
    if (filter == Filter::antialias) result.weights.div_(result.weights.sum(0));
    if (mixes_bytes) result.weights = in_fixed_point(result.weights);
    return result;
  }

  /// Calls `finish(call, shape)` once `call` has the source and the taps. With `listed` 0, taps are
  /// dimensions of the shape; else so many are given as arguments.
  template <class Finish>
  void with_taps(const launch::Definition& definition, const Tensor& source, int listed,
                 const Finish& finish) const {
    const TensorImpl& self = impl(source);
    const Taps down = taps(0, self);
    const Taps across = taps(1, self);
    const std::int64_t height = axes[0].to;
    const std::int64_t width = axes[1].to;
    const Dims shape{listed == 0 ? down.offsets.size(0) : 1,
                     listed == 0 ? across.offsets.size(0) : 1,
                     self.shape[0],
                     self.shape[1],
                     height,
                     width};
    const Dims plane_steps{0, 0, self.strides[0], self.strides[1], 0, 0};
    const Dims down_steps{height, 0, 0, 0, 1, 0};
    const Dims across_steps{0, width, 0, 0, 0, 1};
    launch::Call call(definition, self.device);
    call.table(source).counter({&shape, &plane_steps});
    for (int tap = 0; tap < std::max(listed, 1); ++tap) {
      for (const Tensor* list : {&down.offsets, &down.weights})
        call.input(*list, {&shape, &down_steps}, tap * height);
      for (const Tensor* list : {&across.offsets, &across.weights})
        call.input(*list, {&shape, &across_steps}, tap * width);
    }
    finish(call, shape);
  }

  Tensor forward(const Tensor& input) const {
    const TensorImpl& self = impl(input);
    const Dims size{self.shape[0], self.shape[1], axes[0].to, axes[1].to};
    checked_numel(interpolate_op, size);
    const MemoryFormat format =
        resembles_channels_last(self.shape, self.strides) ? channels_last : contiguous_format;
    Tensor result =
        allocate_strided(size, format_strides(interpolate_op, size, format), self.dtype, self.device);
    const int listed = filter == Filter::antialias ? 0 : is_nearest(filter) ? 1 : 2;
    with_taps(resize_definition, input, listed, [&](launch::Call& call, const Dims& shape) {
      call.attribute(0, static_cast<int>(filter)).output(result);
      listed == 0 ? call.reduce(shape, all_dims(2)) : call.map(shape);
    });
    return result;
  }

  ops::Gradients operator()(const ops::Backward& backward) const {
    const Tensor& grad = backward.grad();
    const Tensor sums = zeros(source_shape, {.dtype = compute_dtype(grad.dtype()), .device = grad.device()});
    with_taps(spread_definition, sums, 0, [&](launch::Call& call, const Dims& shape) {
      call.input(grad).promoted(sums.dtype()).serial().map(shape);
    });
    return {sums};
  }
};

Filter checked_filter(const InterpolateOptions& options) {
  if (options.mode == "bilinear") {
    if (options.antialias) return Filter::antialias;
    return options.align_corners.value_or(false) ? Filter::bilinear_corners : Filter::bilinear;
  }
  if (options.mode != "nearest" && options.mode != "nearest-exact")
    fail(interpolate_op, "mode must be 'nearest', 'nearest-exact' or 'bilinear', got '{}'", options.mode);
  if (options.align_corners || options.antialias)
    fail(interpolate_op, "align_corners and antialias need mode 'bilinear', got '{}'", options.mode);
  return options.mode == "nearest" ? Filter::nearest : Filter::nearest_exact;
}

Axis checked_axis(const InterpolateOptions& options, Filter filter, std::int64_t from, std::size_t axis) {
  std::optional<double> factor;
  std::int64_t to = 0;
  if (options.size.empty()) {
    factor = options.scale_factor[axis % options.scale_factor.size()];
    const double scaled = std::floor(static_cast<double>(from) * *factor);
    if (!(scaled >= 1 && scaled < 0x1p62))
      fail(interpolate_op, "a scale_factor of {} turns {} pixels into {}", *factor, from, scaled);
    to = static_cast<std::int64_t>(scaled);
  } else {
    to = options.size[static_cast<int>(axis) % options.size.size()];
    if (to < 1) fail(interpolate_op, "size must be positive, got {}", options.size);
  }
  const auto ratio = [](std::int64_t a, std::int64_t b) {
    return static_cast<double>(a) / static_cast<double>(b);
  };
  if (options.align_corners.value_or(false)) return {from, to, to == 1 ? 0 : ratio(from - 1, to - 1)};
  // As in PyTorch, an axis that keeps its size is copied, and a nearest one that doubles is doubled exactly.
  const bool is_exact = to == from || (filter == Filter::nearest && to == 2 * from);
  return {from, to, factor && !options.recompute_scale_factor && !is_exact ? 1 / *factor : ratio(from, to)};
}

}  // namespace

Tensor nn::functional::interpolate(const Tensor& input, const InterpolateOptions& options) {
  const TensorImpl& self = impl(input, interpolate_op);
  if (self.rank() != 4 || std::count(self.shape.begin() + 1, self.shape.end(), 0) != 0)
    fail(interpolate_op, "expected images of shape [N, C, H, W], of which only N may be 0, got {}",
         self.shape);
  if (!is_floating_point(self.dtype) && self.dtype != uint8)
    fail(interpolate_op, "expected a floating-point dtype or uint8, got {}", self.dtype);
  if (options.size.empty() == options.scale_factor.empty())
    fail(interpolate_op, "exactly one of size and scale_factor must be given");
  if (const std::size_t count = options.size.size() + options.scale_factor.size(); count > 2)
    fail(interpolate_op, "expected a height and a width, or one number for both, got {} numbers", count);
  if (options.recompute_scale_factor && !options.size.empty())
    fail(interpolate_op, "recompute_scale_factor needs scale_factor, not size");

  const Filter filter = checked_filter(options);
  const Resize resize{
      filter,
      self.shape,
      {checked_axis(options, filter, self.shape[2], 0), checked_axis(options, filter, self.shape[3], 1)}};
  // PyTorch, like Pillow, resizes bytes across and then down, and rounds in between.
  if (self.dtype == uint8 && !is_nearest(filter))
    return resize.only(0).forward(resize.only(1).forward(input));
  Tensor result = resize.forward(input);
  if (ops::tracks(input)) ops::record(interpolate_op, {input}, {result}, {}, resize);
  return result;
}

}  // namespace kiln
