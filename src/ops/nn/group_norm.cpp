// group_norm, and instance_norm, which has a group for each channel. The kernels see a tensor as
// [samples, groups, channels of a group, pixels].

#include "launch/call.h"
#include "ops/autocast/autocast.h"
#include "ops/nn/checks.h"
#include "ops/nn/normalization.h"
#include "ops/nn/restride.h"

namespace kiln {
namespace {

using jit::Expr;
using jit::Type;
using launch::RecipeBuilder;

Expr in_float64(const RecipeBuilder& builder, int argument) {
  return cast(builder.value(argument), Type::f64);
}

/// Takes the input and a pivot, and sums the distances and their squares. In float64 the squares of narrower
/// types cannot overflow, and their sums from a pivot within the data have digits to spare.
jit::Exprs sums_from_pivot(RecipeBuilder& builder) {
  const Expr distance = in_float64(builder, 0) - in_float64(builder, 1);
  return builder.sum({distance, distance * distance});
}

/// The kernel's arguments start with anything, each group's pivot, the count and epsilon.
void finish_moments(RecipeBuilder& builder, const jit::Exprs& sums) {
  const Expr pivot = in_float64(builder, 1);
  const Expr offset = sums[0] / builder.value(2);
  const Expr variance = maximum(sums[1] / builder.value(2) - offset * offset, 0);
  const Expr rstd = 1 / sqrt(variance + builder.value(3));
  const Expr mean = cast(pivot + offset, builder.compute_type());
  builder.result(mean);
  builder.result(rstd);
  builder.result(((pivot - cast(mean, Type::f64)) + offset) * rstd);
  builder.result(variance);
}

void build_group_moments(RecipeBuilder& builder) { finish_moments(builder, sums_from_pivot(builder)); }

void build_channel_moments(RecipeBuilder& builder) {
  for (const Expr& sum : sums_from_pivot(builder)) builder.result(sum);
}

/// Starts with each channel's pivot, and goes on with that channel's two sums and its number of pixels.
void build_joined_moments(RecipeBuilder& builder) {
  const Expr gap = in_float64(builder, 0) - in_float64(builder, 1);
  const Expr moved = builder.value(4) + gap * builder.value(6);
  finish_moments(builder, builder.sum({moved, builder.value(5) + gap * (builder.value(4) + moved)}));
}

/// The kernels over elements start with the input and the first three of its group's moments.
Expr normalized_in_group(const RecipeBuilder& builder) {
  return (builder.value(0) - builder.value(1)) * builder.value(2) - builder.value(3);
}

/// Goes on with the weight and the bias.
void build_group_norm(RecipeBuilder& builder) {
  builder.result(normalized_in_group(builder) * builder.value(4) + builder.value(5));
}

/// Goes on with the gradient, and gives one sample's parts of the bias's and the weight's gradients.
void build_channel_sums(RecipeBuilder& builder) {
  for (const Expr& sum : builder.sum({builder.value(4), builder.value(4) * normalized_in_group(builder)}))
    builder.result(sum);
}

/// Takes those two sums, the weight and the count.
void build_group_means(RecipeBuilder& builder) {
  for (const Expr& sum :
       builder.sum({builder.value(0) * builder.value(2), builder.value(1) * builder.value(2)}))
    builder.result(sum / builder.value(3));
}

/// Goes on with the gradient, the weight and those two means.
void build_group_gradient(RecipeBuilder& builder) {
  const Expr through_moments = builder.value(6) + normalized_in_group(builder) * builder.value(7);
  builder.result((builder.value(4) * builder.value(5) - through_moments) * builder.value(2));
}

constexpr launch::Definition group_moments_definition =
    launch::define<build_group_moments>("group_norm", "moments");
constexpr launch::Definition group_norm_definition =
    launch::define<build_group_norm>("group_norm")
        .with_companions(
            "group_norm.moments({0}, {0}, number float64, number float64) -> {1}, {1}, {1}, {1}\n"
            "group_norm.channel_moments({0}, {0}) -> float64, float64\n"
            "group_norm.joined_moments({0}, {0}, number float64, number float64, float64, float64, number "
            "float64) "
            "-> {1}, {1}, {1}, {1}");
constexpr launch::Definition channel_moments_definition =
    launch::define<build_channel_moments>("group_norm", "channel_moments");
constexpr launch::Definition joined_moments_definition =
    launch::define<build_joined_moments>("group_norm", "joined_moments");
constexpr launch::Definition channel_sums_definition =
    launch::define<build_channel_sums>("group_norm", "channel_sums");
constexpr launch::Definition group_means_definition =
    launch::define<build_group_means>("group_norm", "group_means");
constexpr launch::Definition group_gradient_definition =
    launch::define<build_group_gradient>("group_norm", "input_gradient");

const launch::Registration group_norm_registration{&group_moments_definition,  &group_norm_definition,
                                                   &channel_sums_definition,   &group_means_definition,
                                                   &group_gradient_definition, &channel_moments_definition,
                                                   &joined_moments_definition};

constexpr DimMask channels_of_group = 1 << 2;
constexpr DimMask pixels_of_group = 1 << 3;
/// With fewer, summing each channel first would save less than its launch costs.
constexpr std::int64_t min_pixels_by_channel = 16;

/// Each is [samples, groups, 1, 1].
struct GroupMoments {
  Tensor mean;
  Tensor rstd;
  /// What rounding the mean added to each normalised element.
  Tensor rest;
  Tensor variance{};
};

/// Its work has no history.
class Groups {
 public:
  Groups(OpName op, const TensorImpl& input, std::int64_t groups)
      : op_(op),
        shape_{input.shape[0], groups, input.shape[1] / groups,
               product(std::span(input.shape.begin() + 2, input.shape.end()))},
        is_channels_last_(ops::has_channels_last(input)),
        real_(compute_dtype(input.dtype)),
        device_(input.device) {}

  /// A view of the tensor, or else of a copy.
  Tensor split(const Tensor& tensor) const {
    return ops::restrided(alias(tensor), ops::channel_strides(tensor.shape(), is_channels_last_))
        .view(shape_);
  }

  GroupMoments moments_of(const Tensor& x, double eps) const {
    const auto each_group = [&] { return allocate(op_, {shape_[0], shape_[1], 1, 1}, real_, device_); };
    GroupMoments moments{each_group(), each_group(), each_group(), each_group()};
    const Tensor* const outputs[] = {&moments.mean, &moments.rstd, &moments.rest, &moments.variance};
    if (x.numel() == 0) {
      for (const Tensor* output : outputs) ops::fill_into(*output, 0);
      return moments;
    }
    const Tensor first_pixels = x.narrow(3, 0, 1);
    const Tensor first_elements = first_pixels.narrow(2, 0, 1);
    if (is_channels_last_ && real_ != float64 && shape_[2] > 1 && shape_[3] >= min_pixels_by_channel) {
      // A group's few channels would be a short run, where all the channels are a long one.
      const Tensor sums = allocate(op_, first_pixels.shape(), float64, device_);
      const Tensor squares = allocate_like(sums, float64);
      launch::Call by_channel(channel_moments_definition, device_);
      by_channel.input(x).input(first_pixels).output(sums).output(squares).reduce(shape_, pixels_of_group);
      launch::Call call(joined_moments_definition, device_);
      call.input(first_pixels).input(first_elements).number(count(), float64).number(eps, float64);
      call.input(sums).input(squares).number(shape_[3], float64);
      for (const Tensor* output : outputs) call.output(*output);
      call.reduce(sums.shape(), channels_of_group);
      return moments;
    }
    const auto measure_from = [&](const Tensor& pivot) {
      launch::Call call(group_moments_definition, device_);
      call.input(x).input(pivot).number(count(), float64).number(eps, float64);
      for (const Tensor* output : outputs) call.output(*output);
      call.reduce(shape_, channels_of_group | pixels_of_group);
    };
    measure_from(first_elements);
    // Only float64 has no digits to spare for a pivot that lies far out.
    if (real_ == float64) measure_from(moments.mean.clone());
    return moments;
  }

  Tensor normalize(const Tensor& input, const Tensor& x, const GroupMoments& moments, const Tensor& weight,
                   const Tensor& bias) const {
    Tensor result = ops::allocate_channels(op_, input.shape(), is_channels_last_, impl(input));
    const Tensor target = split(result);
    const Tensor scales = per_channel(weight);
    const Tensor shifts = per_channel(bias);
    launch::Call call(group_norm_definition, device_);
    start(call, x, moments)
        .operand(or_else(scales, 1), real_)
        .operand(or_else(shifts, 0), real_)
        .output(target)
        .map(shape_);
    return result;
  }

  /// The inputs are the input, the weight and the bias.
  ops::Gradients operator()(const ops::Backward& backward) const {
    const Tensor& x = backward.saved(0);
    const GroupMoments moments{backward.saved(1), backward.saved(2), backward.saved(3)};
    const Tensor grad = split(backward.grad());
    const Tensor plain = allocate(op_, {shape_[0], shape_[1], shape_[2], 1}, real_, device_);
    const Tensor weighed = allocate_like(plain, real_);
    launch::Call sums(channel_sums_definition, device_);
    start(sums, x, moments).input(grad).output(plain).output(weighed).reduce(shape_, pixels_of_group);

    ops::Gradients grads(3);
    if (backward.needs(1)) grads[1] = weighed.sum(0).flatten();
    if (backward.needs(2)) grads[2] = plain.sum(0).flatten();
    if (!backward.needs(0)) return grads;

    const Tensor scales = per_channel(backward.saved(4));
    const Tensor plain_mean = allocate_like(moments.mean, real_);
    const Tensor weighed_mean = allocate_like(moments.mean, real_);
    launch::Call means(group_means_definition, device_);
    means.input(plain).input(weighed).operand(or_else(scales, 1), real_).number(count(), real_);
    means.output(plain_mean).output(weighed_mean).reduce(plain.shape(), channels_of_group);

    grads[0] = ops::allocate_channels(op_, backward.grad().shape(), is_channels_last_, impl(x));
    const Tensor target = split(grads[0]);
    launch::Call call(group_gradient_definition, device_);
    start(call, x, moments)
        .input(grad)
        .operand(or_else(scales, 1), real_)
        .input(plain_mean)
        .input(weighed_mean);
    call.output(target).map(shape_);
    return grads;
  }

  std::int64_t count() const { return shape_[2] * shape_[3]; }

 private:
  static launch::Call& start(launch::Call& call, const Tensor& x, const GroupMoments& moments) {
    return call.input(x).input(moments.mean).input(moments.rstd).input(moments.rest);
  }

  static Operand or_else(const Tensor& parameter, int absent) {
    return parameter.defined() ? Operand(parameter) : Operand(absent);
  }

  Tensor per_channel(const Tensor& parameter) const {
    return parameter.defined() ? alias(parameter).view({shape_[1], shape_[2], 1}) : Tensor();
  }

  OpName op_;
  Dims shape_;
  bool is_channels_last_;
  DType real_;
  Device device_;
};

const TensorImpl& checked_channels(OpName op, const Tensor& input, const Tensor& weight, const Tensor& bias) {
  const TensorImpl& self = ops::float_tensor(op, input);
  if (self.rank() < 2) fail(op, "expected an input of shape [N, C, ...], got {}", self.shape);
  ops::check_parameter(op, "weight", weight, self.shape[1], self);
  ops::check_parameter(op, "bias", bias, self.shape[1], self);
  return self;
}

Tensor run_group_norm(OpName op, const Tensor& input, std::int64_t count, const Tensor& weight,
                      const Tensor& bias, double eps, GroupMoments& moments) {
  const Groups groups(op, impl(input), count);
  const Tensor x = groups.split(input);
  moments = groups.moments_of(x, eps);
  Tensor result = groups.normalize(input, x, moments, weight, bias);
  if (ops::tracks(input, weight, bias))
    ops::record(op, {input, weight, bias}, {result}, {x, moments.mean, moments.rstd, moments.rest, weight},
                groups);
  return result;
}

}  // namespace

Tensor ops::group_norm(const Tensor& given_input, std::int64_t num_groups, const Tensor& given_weight,
                       const Tensor& given_bias, double eps, Statistics* statistics) {
  constexpr OpName op = "group_norm";
  const Autocast cast(op, given_input);
  const Tensor& input = cast(given_input);
  const Tensor& weight = cast(given_weight);
  const Tensor& bias = cast(given_bias);
  const TensorImpl& self = checked_channels(op, input, weight, bias);
  if (num_groups < 1 || self.shape[1] % num_groups != 0)
    fail(op, "num_groups must be positive and divide the channels of shape {}, got {}", self.shape,
         num_groups);
  GroupMoments moments;
  Tensor result = run_group_norm(op, input, num_groups, weight, bias, eps, moments);
  if (statistics != nullptr) *statistics = {moments.mean.flatten(1), moments.rstd.flatten(1)};
  return result;
}

Tensor nn::functional::group_norm(const Tensor& input, std::int64_t num_groups, const Tensor& weight,
                                  const Tensor& bias, double eps) {
  if (impl(input, "group_norm").rank() >= 2 && input.numel() == num_groups && input.size(1) == num_groups)
    fail("group_norm", "each group needs more than one value, got shape {} and {} groups", input.shape(),
         num_groups);
  return ops::group_norm(input, num_groups, weight, bias, eps, nullptr);
}

Tensor nn::functional::instance_norm(const Tensor& input, const Tensor& running_mean,
                                     const Tensor& running_var, const Tensor& weight, const Tensor& bias,
                                     const InstanceNormOptions& options) {
  constexpr OpName op = "instance_norm";
  const TensorImpl& self = checked_channels(op, input, weight, bias);
  ops::check_running(op, running_mean, running_var, self, !options.use_input_stats);
  if (!options.use_input_stats)
    return batch_norm(input, running_mean, running_var, weight, bias, {.eps = options.eps});
  const auto pixels = static_cast<double>(product(std::span(self.shape.begin() + 2, self.shape.end())));
  if (pixels == 1) fail(op, "each channel needs more than one value, got an input of shape {}", self.shape);

  GroupMoments moments;
  Tensor result =
      run_group_norm(op, input, std::max<std::int64_t>(self.shape[1], 1), weight, bias, options.eps, moments);
  if (!running_mean.defined() || self.numel == 0) return result;
  const NoGradGuard no_grad;
  const auto moved = [&](const Tensor& running, const Tensor& of_samples) {
    return running.to(of_samples.dtype()).lerp(of_samples.mean(0).flatten(), options.momentum);
  };
  // Neither is changed unless both may be.
  for (const Tensor* running : {&running_mean, &running_var}) const ops::Write check(op, *running);
  running_mean.copy_(moved(running_mean, moments.mean));
  running_var.copy_(moved(running_var, moments.variance.mul(pixels / (pixels - 1))));
  return result;
}

}  // namespace kiln
