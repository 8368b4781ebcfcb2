// Resizing sequences, images and volumes; see ops/nn/taps.h.

#include "ops/nn/interpolate.h"

#include <cmath>
#include <numbers>

#include "kiln/creation.h"
#include "kiln/pooling.h"
#include "ops/autocast/autocast.h"
#include "ops/nn/checks.h"
#include "ops/nn/restride.h"
#include "ops/nn/taps.h"

namespace kiln {
namespace {

using jit::Expr;
using jit::Type;
using launch::RecipeBuilder;

/// Manifests store these values.
enum class Filter : std::uint8_t {
  nearest,
  nearest_exact,
  linear,
  linear_corners,
  smooth_linear,
  cubic,
  cubic_corners,
  smooth_cubic,
  smooth_lanczos,
};

Filter filter_of(const RecipeBuilder& builder) { return static_cast<Filter>(builder.attribute(0)); }
bool is_nearest(Filter filter) { return filter <= Filter::nearest_exact; }
bool is_cubic(Filter filter) { return filter == Filter::cubic || filter == Filter::cubic_corners; }
bool has_negative_weights(Filter filter) { return filter >= Filter::cubic; }
/// An antialiasing filter, which widens with the pixels that shrink into one.
bool is_smooth(Filter filter) { return filter == Filter::smooth_linear || filter >= Filter::smooth_cubic; }
/// In pixels, before it widens.
int radius_of(Filter filter) {
  return filter == Filter::smooth_lanczos ? 3 : has_negative_weights(filter) ? 2 : 1;
}

struct Tap {
  /// Negative for a tap that only fills up the window.
  Expr source;
  Expr weight;
};

/// The arguments of the kernel that lists the taps.
struct TapPlace {
  Expr pixel;
  Expr tap;
  /// Source pixels for each result pixel.
  Expr scale;
  /// The last source pixel.
  Expr last;

  Expr corner() const { return scale * cast(pixel, scale.type()); }
  Expr centre() const { return scale * (cast(pixel, scale.type()) + 0.5); }
};

Tap linear_tap(const TapPlace& at, const Expr& position) {
  const Expr before = minimum(cast(position, Type::i64), at.last);
  const Expr fraction = minimum(position - cast(before, position.type()), 1);
  // An axis that is only copied must not meet its neighbour, which may be infinite.
  return {minimum(before + where(at.scale == 1, 0, at.tap), at.last),
          where(at.tap == 0, 1 - fraction, fraction)};
}

/// For bytes, the taps that fall on one edge pixel are joined before their weight is rounded, as PyTorch's
/// are.
Tap cubic_tap(const TapPlace& at, const Expr& position, bool joins) {
  const Type real = position.type();
  const Expr before = minimum(cast(floor(position), Type::i64), at.last);
  const Expr fraction = minimum(position - cast(before, real), 1);
  const auto tap_number = [&](const Expr& tap) -> Tap {
    return {minimum(maximum(before + tap - 1, 0), at.last),
            ops::cubic_weight(abs(fraction + cast(1 - tap, real)), -0.75)};
  };
  Tap own = tap_number(at.tap);
  if (!joins) return own;
  Expr joined = constant(0, real);
  for (int tap = 0; tap < 4; ++tap) {
    const Tap other = tap_number(jit::integer_constant(tap));
    joined = joined + where(other.source == own.source, other.weight, 0);
  }
  return {own.source, where((at.tap > 0) & (tap_number(at.tap - 1).source == own.source), 0, joined)};
}

Expr smooth_weight(Filter filter, const Expr& distance) {
  if (filter == Filter::smooth_linear) return 1 - distance;
  if (filter == Filter::smooth_cubic) return ops::cubic_weight(distance, -0.5);
  const Expr angle = distance * std::numbers::pi;
  return where(distance == 0, 1, sin(angle) / angle * sin(angle / 3) / (angle / 3));
}

/// The weights are normalised afterwards.
Tap smooth_tap(const TapPlace& at, Filter filter) {
  const Expr centre = at.centre();
  const Expr width = maximum(at.scale, 1);
  const Expr radius = where(at.scale == 1, 1, width * radius_of(filter));
  const Expr source = maximum(cast(centre - radius + 0.5, Type::i64), 0) + at.tap;
  const Expr is_inside = (source < cast(centre + radius + 0.5, Type::i64)) & (source <= at.last);
  const Expr distance = abs((cast(source, centre.type()) - centre + 0.5) / width);
  return {where(is_inside, source, -1),
          where(is_inside & (distance < radius_of(filter)), smooth_weight(filter, distance), 0)};
}

Tap tap_of(const TapPlace& at, Filter filter, bool joins) {
  if (is_smooth(filter)) return smooth_tap(at, filter);
  if (is_cubic(filter))
    return cubic_tap(at, filter == Filter::cubic_corners ? at.corner() : at.centre() - 0.5, joins);
  if (!is_nearest(filter))
    return linear_tap(at, filter == Filter::linear_corners ? at.corner() : maximum(at.centre() - 0.5, 0));
  return {minimum(cast(filter == Filter::nearest ? at.corner() : at.centre(), Type::i64), at.last),
          constant(1, at.scale.type())};
}

/// Takes a `TapPlace` and the axis's stride, and gives each tap's offset and weight.
void build_taps(RecipeBuilder& builder) {
  const Tap tap = tap_of({builder.value(0), builder.value(1), builder.value(2), builder.value(3)},
                         filter_of(builder), builder.attribute(1) != 0);
  builder.result(where(tap.source < 0, -1, tap.source * builder.value(4)));
  builder.result(tap.weight);
}

/// A window of fixed width is written out, and a smooth filter's is a reduction.
void build_resize(RecipeBuilder& builder) {
  const Filter filter = filter_of(builder);
  const int axes = 2 + builder.attribute(1);
  if (is_nearest(filter)) return builder.result(ops::first_tap(builder, axes));
  Expr value = ops::weighted_taps(builder, axes, is_smooth(filter));
  if (is_smooth(filter)) value = builder.sum({value})[0];
  builder.result(is_floating_point(builder.promoted()) ? value
                                                       : minimum(maximum(floor(value + 0.5), 0), 255));
}

constexpr launch::Definition taps_definition = launch::define<build_taps>("interpolate", "taps");
constexpr launch::Definition resize_definition = launch::define<build_resize>("interpolate");

const launch::Registration interpolate_registration{&taps_definition, &resize_definition};

struct ResizedAxis {
  std::int64_t from;
  std::int64_t to;
  double scale;
};

/// PyTorch, like Pillow, weighs bytes with 16-bit integers that have as many fractional bits as fit, up
/// to 22. Rounding in the same way gives the same pixels.
Tensor in_fixed_point(const Tensor& weights, bool has_signs) {
  const Tensor bits = weights.amax().reciprocal().mul(32767.5).log2().ceil().sub(1).clamp({}, 22);
  const Tensor unit = bits.exp2();
  const Tensor rounded = (has_signs ? weights.abs() : weights).mul(unit).add(0.5).floor().div(unit);
  return has_signs ? rounded.mul(weights.sign()) : rounded;
}

struct Resize {
  OpName op;
  Filter filter;
  Dims source_shape;
  std::vector<ResizedAxis> axes{};

  /// The step that changes one axis of an image, when the width goes first.
  Resize only(int axis) const {
    Resize step = *this;
    const std::int64_t kept = axis == 1 ? axes[0].from : axes[1].to;
    step.axes[1 - axis] = {kept, kept, 1};
    return step;
  }

  std::int64_t window_of(const ResizedAxis& axis) const {
    if (!is_smooth(filter)) return is_nearest(filter) ? 1 : 2 * radius_of(filter);
    const double widest = 2 * std::ceil(radius_of(filter) * std::max(axis.scale, 1.0)) + 1;
    return axis.scale == 1 ? 1 : static_cast<std::int64_t>(std::min(widest, static_cast<double>(axis.from)));
  }

  ops::Taps taps_along(int dim, const TensorImpl& source) const {
    const ResizedAxis& axis = axes[dim - 2];
    Dims along_taps = Dims::filled(1 + source.rank(), 0);
    Dims along_pixels = along_taps;
    along_taps[0] = along_pixels[1 + dim] = 1;
    Dims shape = Dims::filled(1 + source.rank(), 1);
    shape[0] = window_of(axis);
    shape[1 + dim] = axis.to;
    const bool mixes_bytes = source.dtype == uint8 && !is_nearest(filter);
    const DType real = source.dtype == float64 || mixes_bytes ? float64 : float32;
    ops::Taps result{allocate(op, shape, int64, source.device), allocate(op, shape, real, source.device)};
    launch::Call call(taps_definition, source.device);
    call.counter({&shape, &along_pixels}).counter({&shape, &along_taps});
    // PyTorch finds a nearest pixel in float32 whatever the dtype.
    call.number(axis.scale, is_nearest(filter) ? float32 : real)
        .number(axis.from - 1, int64)
        .number(source.strides[dim], int64);
    call.attribute(0, static_cast<int>(filter)).attribute(1, mixes_bytes && is_cubic(filter) ? 1 : 0);
    call.output(result.offsets).output(result.weights).map(shape);
    if (is_smooth(filter)) result.weights.div_(result.weights.sum(0));
    if (mixes_bytes) result.weights = in_fixed_point(result.weights, has_negative_weights(filter));
    return result;
  }

  std::vector<ops::Taps> taps_in(const TensorImpl& source) const {
    std::vector<ops::Taps> taps;
    for (int dim = 2; dim < source.rank(); ++dim) taps.push_back(taps_along(dim, source));
    return taps;
  }

  Tensor forward(const Tensor& input) const {
    const TensorImpl& self = impl(input);
    const int count = self.rank() - 2;
    Dims size{self.shape[0], self.shape[1]};
    for (const ResizedAxis& axis : axes) size.push_back(axis.to);
    Tensor result = ops::allocate_channels(op, size, ops::has_channels_last(self), self);
    const std::vector<ops::Taps> taps = taps_in(self);
    ops::TapCall resize(resize_definition, input, size, taps, !is_smooth(filter));
    launch::Call& call =
        resize.call().attribute(0, static_cast<int>(filter)).attribute(1, count - 2).output(result);
    is_smooth(filter) ? call.reduce(resize.shape(), all_dims(count)) : call.map(resize.shape());
    return result;
  }

  ops::Gradients operator()(const ops::Backward& backward) const {
    const Tensor& grad = backward.grad();
    const Tensor sums = zeros(source_shape, {.dtype = compute_dtype(grad.dtype()), .device = grad.device()});
    ops::spread_over_taps(grad, taps_in(impl(sums)), sums);
    return {sums};
  }
};

/// Nothing for "area", which is pooling.
std::optional<Filter> checked_filter(OpName op, const TensorImpl& input, const InterpolateOptions& options) {
  const std::string_view mode = options.mode;
  const bool has_corners = options.align_corners.value_or(false);
  if (options.antialias && mode != "bilinear" && mode != "bicubic" && mode != "lanczos")
    fail(op, "antialias needs mode 'bilinear', 'bicubic' or 'lanczos', got '{}'", mode);
  if (mode == "nearest" || mode == "nearest-exact" || mode == "area") {
    if (options.align_corners) fail(op, "align_corners does not apply to mode '{}'", mode);
    if (mode == "area") return {};
    return mode == "nearest" ? Filter::nearest : Filter::nearest_exact;
  }
  const bool is_linear = mode == "linear" || mode == "bilinear" || mode == "trilinear";
  if (!is_linear && mode != "bicubic" && mode != "lanczos") {
    fail(op,
         "mode must be 'nearest', 'nearest-exact', 'area', 'linear', 'bilinear', 'trilinear', 'bicubic' or "
         "'lanczos', got '{}'",
         mode);
  }
  const int axes = mode == "linear" ? 1 : mode == "trilinear" ? 3 : 2;
  if (input.rank() != axes + 2)
    fail(op, "mode '{}' takes an input of shape [N, C, {}], got {}", mode, ops::axis_names(axes),
         input.shape);
  if (input.dtype == uint8 && axes != 2) fail(op, "mode '{}' takes a floating-point dtype, got uint8", mode);
  if (mode == "lanczos") {
    if (has_corners || !options.antialias)
      fail(op, "mode 'lanczos' needs antialias, and cannot align corners");
    return Filter::smooth_lanczos;
  }
  if (options.antialias) return is_linear ? Filter::smooth_linear : Filter::smooth_cubic;
  if (is_linear) return has_corners ? Filter::linear_corners : Filter::linear;
  return has_corners ? Filter::cubic_corners : Filter::cubic;
}

double factor_along(const InterpolateOptions& options, std::size_t axis) {
  return options.scale_factor.empty() ? 0 : options.scale_factor[axis % options.scale_factor.size()];
}

std::int64_t checked_size(OpName op, const InterpolateOptions& options, std::int64_t from, int axis) {
  if (!options.size.empty()) {
    if (options.size[axis % options.size.size()] < 1) fail(op, "size must be positive, got {}", options.size);
    return options.size[axis % options.size.size()];
  }
  const double factor = factor_along(options, axis);
  const double scaled = std::floor(static_cast<double>(from) * factor);
  if (!(scaled >= 1 && scaled < 0x1p62))
    fail(op, "a scale_factor of {} turns {} pixels into {}", factor, from, scaled);
  return static_cast<std::int64_t>(scaled);
}

double scale_along(const InterpolateOptions& options, Filter filter, std::int64_t from, std::int64_t to,
                   int axis, int axes) {
  const auto ratio = [](std::int64_t a, std::int64_t b) {
    return static_cast<double>(a) / static_cast<double>(b);
  };
  if (options.align_corners.value_or(false)) return to == from ? 1 : to == 1 ? 0 : ratio(from - 1, to - 1);
  // As in PyTorch, some filters copy an axis that keeps its size, whatever the factor, and an image's nearest
  // pixels are also doubled exactly.
  const bool is_exact = is_nearest(filter)
                            ? filter == Filter::nearest && axes == 2 && (to == from || to == 2 * from)
                            : to == from && !is_cubic(filter);
  const double factor = factor_along(options, axis);
  return factor > 0 && !options.recompute_scale_factor && !is_exact ? 1 / factor : ratio(from, to);
}

}  // namespace

Tensor ops::upsample(OpName op, int axes, const Tensor& input, const InterpolateOptions& options) {
  const TensorImpl& self = impl(input, op);
  if (self.rank() != axes + 2 || std::count(self.shape.begin() + 1, self.shape.end(), 0) != 0)
    fail(op, "expected an input of shape [N, C, {}], of which only N may be 0, got {}", axis_names(axes),
         self.shape);
  if (!is_floating_point(self.dtype) && self.dtype != uint8)
    fail(op, "expected a floating-point dtype or uint8, got {}", self.dtype);
  if (options.size.empty() && options.scale_factor.empty()) fail(op, "size or scale_factor must be given");
  for (const int count : {options.size.size(), static_cast<int>(options.scale_factor.size())}) {
    if (count > 1 && count != axes)
      fail(op, "expected one number, or one for each of [{}], got {} numbers", axis_names(axes), count);
  }
  const std::optional<Filter> filter = checked_filter(op, self, options);
  Dims size;
  for (int axis = 0; axis < axes; ++axis)
    size.push_back(checked_size(op, options, self.shape[2 + axis], axis));
  if (!filter) {
    float_tensor(op, input);
    return (axes == 1   ? adaptive_avg_pool1d
            : axes == 2 ? adaptive_avg_pool2d
                        : adaptive_avg_pool3d)(input, size);
  }

  const Autocast cast("interpolate", input);
  if (cast.dtype(input)) return upsample(op, axes, cast(input), options);
  Resize resize{op, *filter, self.shape};
  for (int axis = 0; axis < axes; ++axis) {
    const std::int64_t from = self.shape[2 + axis];
    const double scale = scale_along(options, *filter, from, size[axis], axis, axes);
    // Positions must convert to integers.
    if (!(scale * static_cast<double>(size[axis]) < 0x1p60))
      fail(op, "a scale of {} is too small", 1 / scale);
    resize.axes.push_back({from, size[axis], scale});
  }
  // PyTorch, like Pillow, resizes bytes across and then down, and rounds in between.
  if (self.dtype == uint8 && !is_nearest(*filter))
    return resize.only(0).forward(resize.only(1).forward(input));
  // A wide window is cheaper one axis at a time, unless that would round to a half type in between.
  const bool separates = is_smooth(*filter) && self.dtype == compute_dtype(self.dtype);
  Tensor result = separates ? resize.only(0).forward(resize.only(1).forward(input)) : resize.forward(input);
  if (tracks(input)) record(op, {input}, {result}, {}, resize);
  return result;
}

Tensor nn::functional::interpolate(const Tensor& input, const InterpolateOptions& options) {
  constexpr OpName op = "interpolate";
  const int axes = impl(input, op).rank() - 2;
  if (axes < 1 || axes > 3)
    fail(op, "expected an input of shape [N, C] and one to three axes, got {}", input.shape());
  if (options.size.empty() == options.scale_factor.empty())
    fail(op, "exactly one of size and scale_factor must be given");
  if (options.recompute_scale_factor && !options.size.empty())
    fail(op, "recompute_scale_factor needs scale_factor, not size");
  return ops::upsample(op, axes, input, options);
}

}  // namespace kiln
