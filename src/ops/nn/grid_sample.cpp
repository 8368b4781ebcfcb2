// Sampling at the places of a grid; see ops/nn/taps.h.

#include "kiln/grid_sample.h"

#include "kiln/creation.h"
#include "kiln/shapes.h"
#include "ops/autocast/autocast.h"
#include "ops/matmul/product.h"
#include "ops/nn/checks.h"
#include "ops/nn/taps.h"

namespace kiln {
namespace {

using jit::Expr;
using jit::Type;
using launch::RecipeBuilder;

constexpr OpName grid_sample_op = "grid_sample";

/// Manifests store these values.
enum class GridFilter : std::uint8_t { bilinear, nearest, bicubic };
enum class GridPadding : std::uint8_t { zeros, border, reflection };

/// A position in pixels, and its derivative.
struct Coordinate {
  Expr position;
  Expr slope;
};

/// The grid's -1 and 1 lie at `low` and `low + span`.
struct GridAxis {
  Expr low;
  Expr span;
  Expr last;

  Coordinate brought_inside(Coordinate at, GridPadding padding) const {
    if (padding == GridPadding::zeros) return at;
    if (padding == GridPadding::reflection) {
      const Expr distance = abs(at.position - low);
      const Expr phase = where(span == 0, 0, distance - trunc(distance / (2 * span)) * (2 * span));
      const Expr turns = (at.position < low) ^ (phase > span);
      at = {minimum(phase, 2 * span - phase) + low, where(turns, -at.slope, at.slope)};
    }
    return {minimum(maximum(at.position, 0), last),
            where((at.position > 0) & (at.position < last), at.slope, 0)};
  }
};

/// Takes a coordinate of the grid, the tap, the axis's low end and span, its size and its stride. Gives the
/// tap's offset, its weight and the weight's derivative.
void build_grid_taps(RecipeBuilder& builder) {
  const auto filter = static_cast<GridFilter>(builder.attribute(0));
  const auto padding = static_cast<GridPadding>(builder.attribute(1));
  const Type real = builder.value(2).type();
  const Expr tap = cast(builder.value(1), real);
  const Expr size = builder.value(4);
  const GridAxis axis{builder.value(2), builder.value(3), cast(size - 1, real)};
  Coordinate at{(builder.value(0) + 1) * (axis.span / 2) + axis.low, axis.span / 2};
  if (filter != GridFilter::bicubic) at = axis.brought_inside(at, padding);

  const Expr fraction = at.position - floor(at.position);
  Expr pixel = rint(at.position);
  // A place that is not a number gives none.
  Expr weight = where(is_nan(at.position), at.position, 1);
  Expr slope = constant(0, real);
  if (filter == GridFilter::bilinear) {
    pixel = floor(at.position) + tap;
    weight = where(tap == 0, 1 - fraction, fraction);
    slope = where(tap == 0, -at.slope, at.slope);
  } else if (filter == GridFilter::bicubic) {
    const Expr ahead = fraction + (1 - tap);
    pixel = axis.brought_inside({floor(at.position) + (tap - 1), slope}, padding).position;
    weight = ops::cubic_weight(abs(ahead), -0.75);
    slope = ops::cubic_slope(abs(ahead), -0.75) * sign(ahead) * at.slope;
  }
  const Expr index = cast(where((pixel >= 0) & (pixel < 0x1p62), pixel, -1), Type::i64);
  builder.result(where((index >= 0) & (index < size), index * builder.value(5), -1));
  builder.result(weight);
  builder.result(slope);
}

void build_grid_sample(RecipeBuilder& builder) {
  builder.result(ops::weighted_taps(builder, builder.attribute(0), true));
}

/// One axis has slopes for weights, and the result's gradient comes last. It sums over the channels.
void build_grid_gradient(RecipeBuilder& builder) {
  const Expr grad = builder.value(builder.argument_count() - 1);
  builder.result(builder.sum({grad * ops::weighted_taps(builder, builder.attribute(0), true)})[0]);
}

constexpr launch::Definition grid_taps_definition = launch::define<build_grid_taps>(grid_sample_op, "taps");
constexpr launch::Definition grid_sample_definition = launch::define<build_grid_sample>(grid_sample_op);
constexpr launch::Definition grid_gradient_definition =
    launch::define<build_grid_gradient>(grid_sample_op, "grid_gradient");

const launch::Registration grid_sample_registration{&grid_taps_definition, &grid_sample_definition,
                                                    &grid_gradient_definition};

struct GridTaps {
  std::vector<ops::Taps> axes;
  std::vector<Tensor> slopes;
};

/// The grid's last dimension goes from the width to the depth.
Tensor coordinates_along(const Tensor& grid, int axis) {
  return alias(grid).select(-1, grid.size(-1) - 1 - axis).unsqueeze(1);
}

struct GridSampler {
  GridFilter filter;
  GridPadding padding;
  bool align_corners;
  Dims source_shape;

  int axes() const { return source_shape.size() - 2; }

  GridTaps taps_in(const Tensor& source, const Tensor& grid) const {
    const DType real = compute_dtype(grid.dtype());
    GridTaps taps;
    for (int axis = 0; axis < axes(); ++axis) {
      const Tensor coordinates = coordinates_along(grid, axis);
      Dims shape = coordinates.shape();
      shape.insert(0, filter == GridFilter::nearest ? 1 : filter == GridFilter::bilinear ? 2 : 4);
      Dims along_taps = Dims::filled(shape.size(), 0);
      along_taps[0] = 1;
      const auto list = [&](DType dtype) { return allocate(grid_sample_op, shape, dtype, grid.device()); };
      taps.axes.push_back({list(int64), list(real)});
      taps.slopes.push_back(list(real));
      const std::int64_t size = source_shape[2 + axis];
      launch::Call call(grid_taps_definition, grid.device());
      call.input(coordinates).counter({&shape, &along_taps});
      call.number(align_corners ? 0 : -0.5, real).number(align_corners ? size - 1 : size, real);
      call.number(size, int64).number(source.stride(2 + axis), int64);
      call.attribute(0, static_cast<int>(filter)).attribute(1, static_cast<int>(padding));
      call.output(taps.axes.back().offsets)
          .output(taps.axes.back().weights)
          .output(taps.slopes.back())
          .map(shape);
    }
    return taps;
  }

  Tensor forward(const Tensor& input, const Tensor& grid) const {
    Dims shape(std::span(grid.shape().data(), 1 + axes()));
    shape.insert(1, source_shape[1]);
    Tensor result = allocate(grid_sample_op, shape, input.dtype(), input.device());
    const GridTaps taps = taps_in(input, grid);
    ops::TapCall sample(grid_sample_definition, input, shape, taps.axes, true);
    sample.call().attribute(0, axes()).output(result).map(sample.shape());
    return result;
  }

  Tensor grid_gradient(const Tensor& input, const Tensor& grid, const Tensor& grad) const {
    if (filter == GridFilter::nearest) return zeros_like(grid);
    Tensor result = allocate_like(grid, grid.dtype());
    GridTaps taps = taps_in(input, grid);
    for (int axis = 0; axis < axes(); ++axis) {
      std::swap(taps.axes[axis].weights, taps.slopes[axis]);
      const Tensor target = coordinates_along(result, axis);
      ops::TapCall slope(grid_gradient_definition, input, grad.shape(), taps.axes, true);
      slope.call().input(grad).attribute(0, axes()).output(target).reduce(slope.shape(),
                                                                          DimMask{1} << (axes() + 1));
      std::swap(taps.axes[axis].weights, taps.slopes[axis]);
    }
    return result;
  }

  ops::Gradients operator()(const ops::Backward& backward) const {
    const Tensor& grad = backward.grad();
    const Tensor& grid = backward.saved(1);
    ops::Gradients grads(2);
    if (backward.needs(0)) {
      grads[0] = zeros(source_shape, {.dtype = compute_dtype(grad.dtype()), .device = grad.device()});
      ops::spread_over_taps(grad, taps_in(grads[0], grid).axes, grads[0]);
    }
    if (backward.needs(1)) grads[1] = grid_gradient(backward.saved(0), grid, grad);
    return grads;
  }
};

template <class Choice>
Choice chosen(std::string_view name, std::string_view given, const std::array<std::string_view, 3>& choices) {
  const auto* const found = std::find(choices.begin(), choices.end(), given);
  if (found == choices.end())
    fail(grid_sample_op, "{} must be '{}', '{}' or '{}', got '{}'", name, choices[0], choices[1], choices[2],
         given);
  return static_cast<Choice>(found - choices.begin());
}

}  // namespace

Tensor nn::functional::grid_sample(const Tensor& input, const Tensor& grid,
                                   const GridSampleOptions& options) {
  constexpr OpName op = grid_sample_op;
  const ops::Autocast cast(op, input, grid);
  if (cast.dtype(input) || cast.dtype(grid)) return grid_sample(cast(input), cast(grid), options);
  const TensorImpl& self = ops::float_tensor(op, input);
  const TensorImpl& places = impl(grid, op);
  ops::check_alike(op, self, places);
  const int axes = self.rank() - 2;
  if ((axes != 2 && axes != 3) || std::count(self.shape.begin() + 2, self.shape.end(), 0) != 0)
    fail(op, "expected an input of shape [N, C, H, W] or [N, C, D, H, W] with some pixels, got {}",
         self.shape);
  if (places.rank() != self.rank() || places.shape[0] != self.shape[0] || places.shape.back() != axes) {
    fail(op, "an input of shape {} takes a grid of shape [{}, {}, {}], got {}", self.shape, self.shape[0],
         ops::axis_names(axes), axes, places.shape);
  }
  const GridSampler sampler{
      chosen<GridFilter>("mode", options.mode, {"bilinear", "nearest", "bicubic"}),
      chosen<GridPadding>("padding_mode", options.padding_mode, {"zeros", "border", "reflection"}),
      options.align_corners, self.shape};
  if (sampler.filter == GridFilter::bicubic && axes == 3)
    fail(op, "mode 'bicubic' takes an input of shape [N, C, H, W], got {}", self.shape);
  Tensor result = sampler.forward(input, grid);
  if (ops::tracks(input, grid))
    ops::record(op, {input, grid}, {result}, {ops::needs_grad(grid) ? input : Tensor(), grid}, sampler);
  return result;
}

Tensor nn::functional::affine_grid(const Tensor& theta, const Dims& size, bool align_corners) {
  constexpr OpName op = "affine_grid";
  const TensorImpl& self = ops::float_tensor(op, theta);
  const int axes = size.size() - 2;
  if ((axes != 2 && axes != 3) || *std::min_element(size.begin(), size.end()) < 1)
    fail(op, "size must be [N, C, H, W] or [N, C, D, H, W], all positive, got {}", size);
  if (const Dims expected{size[0], axes, axes + 1}; self.shape != expected)
    fail(op, "a size of {} takes a theta of shape {}, got {}", size, expected, self.shape);
  // PyTorch's grid is narrowed by the product that makes it, and bfloat16 cannot tell 512 pixels apart.
  const ops::NoAutocast no_autocast;
  const Dims pixels(std::span(size.begin() + 2, size.end()));
  const TensorOptions real{.dtype = compute_dtype(self.dtype), .device = self.device};
  std::vector<Tensor> coordinates;
  for (int axis = axes - 1; axis >= 0; --axis) {
    const auto count = static_cast<double>(pixels[axis]);
    const double end = align_corners && count > 1 ? 1 : (count - 1) / count;
    Dims shape = Dims::filled(axes, 1);
    shape[axis] = pixels[axis];
    coordinates.push_back(linspace(-end, end, pixels[axis], real).view(shape).expand(pixels));
  }
  coordinates.push_back(ones({}, real).expand(pixels));
  const Tensor places = stack(coordinates, -1).flatten(0, axes - 1);
  return places.matmul(theta.to(*real.dtype).transpose(1, 2)).unflatten(1, pixels).to(self.dtype);
}

}  // namespace kiln
