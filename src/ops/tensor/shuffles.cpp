// Moving elements between the channels and the pixels of images. Each is one launch of the copy kernel.

#include <algorithm>

#include "autograd/history.h"
#include "kiln/shapes.h"
#include "launch/call.h"
#include "ops/tensor/copies.h"

namespace kiln {
namespace {

/// A copy's axes, with each one's stride in two tensors. There may be more than a view could have.
struct ShuffleAxes {
  /// Starts with the first `count` dimensions, which the tensors share.
  ShuffleAxes(const Tensor& a, const Tensor& b, int count) {
    for (int d = 0; d < count; ++d) add(a.size(d), a.stride(d), b.stride(d));
  }

  void add(std::int64_t size, std::int64_t first_stride, std::int64_t second_stride) {
    sizes.push_back(size);
    first.push_back(first_stride);
    second.push_back(second_stride);
  }

  Dims sizes;
  Dims first;
  Dims second;
};

/// Channels-last stays so.
Tensor allocate_shuffled(OpName op, const Tensor& input, const Dims& shape) {
  checked_numel(op, shape);
  const bool is_last = resembles_channels_last(input.shape(), input.stride());
  return allocate_strided(shape, format_strides(op, shape, is_last ? channels_last : contiguous_format),
                          input.dtype(), input.device());
}

/// The first strides are the input's. `undo(grad, number)` is the gradient.
Tensor shuffle_into(OpName op, const Tensor& result, const Tensor& input, const ShuffleAxes& axes,
                    Tensor (*undo)(const Tensor&, std::int64_t), std::int64_t number) {
  launch::Call(ops::copy_definition, input.device())
      .input(input, {&axes.sizes, &axes.first})
      .output(result, {&axes.sizes, &axes.second})
      .map(axes.sizes);
  if (ops::tracks(input)) {
    ops::record(op, {input}, {result}, {}, [=](const ops::Backward& backward) -> ops::Gradients {
      return {undo(backward.grad(), number)};
    });
  }
  return result;
}

/// `deep` is [..., C * r * r, H, W], and `wide` is [..., C, H * r, W * r].
ShuffleAxes pixel_axes(const Tensor& deep, const Tensor& wide, std::int64_t factor) {
  // Without elements, nothing bounds the factor.
  const std::int64_t r = deep.numel() == 0 ? 0 : factor;
  ShuffleAxes axes(deep, wide, impl(deep).rank() - 3);
  axes.add(wide.size(-3), deep.stride(-3) * r * r, wide.stride(-3));
  axes.add(deep.size(-2), deep.stride(-2), wide.stride(-2) * r);
  axes.add(r, deep.stride(-3) * r, wide.stride(-2));
  axes.add(deep.size(-1), deep.stride(-1), wide.stride(-1) * r);
  axes.add(r, deep.stride(-3), wide.stride(-1));
  return axes;
}

/// Returns the dimension of the channels.
int check_pixel_arguments(OpName op, const Tensor& input, std::int64_t factor) {
  if (impl(input, op).rank() < 3) fail(op, "expected shape [..., C, H, W], got {}", input.shape());
  if (factor <= 0) fail(op, "the factor must be positive, got {}", factor);
  return impl(input).rank() - 3;
}

}  // namespace

Tensor nn::functional::pixel_shuffle(const Tensor& input, std::int64_t upscale_factor) {
  constexpr OpName op = "pixel_shuffle";
  const int channels = check_pixel_arguments(op, input, upscale_factor);
  const std::int64_t area = checked_multiply(op, upscale_factor, upscale_factor);
  Dims shape = input.shape();
  if (shape[channels] % area != 0)
    fail(op, "the channels of shape {} must be a multiple of the factor's square, {}", shape, area);
  shape[channels] /= area;
  for (const int d : {channels + 1, channels + 2}) shape[d] = checked_multiply(op, shape[d], upscale_factor);
  const Tensor result = allocate_shuffled(op, input, shape);
  return shuffle_into(op, result, input, pixel_axes(input, result, upscale_factor), pixel_unshuffle,
                      upscale_factor);
}

Tensor nn::functional::pixel_unshuffle(const Tensor& input, std::int64_t downscale_factor) {
  constexpr OpName op = "pixel_unshuffle";
  const int channels = check_pixel_arguments(op, input, downscale_factor);
  Dims shape = input.shape();
  for (const int d : {channels + 1, channels + 2}) {
    if (shape[d] % downscale_factor != 0)
      fail(op, "the height and width of shape {} must be multiples of {}", input.shape(), downscale_factor);
    shape[d] /= downscale_factor;
    shape[channels] = checked_multiply(op, shape[channels], downscale_factor);
  }
  const Tensor result = allocate_shuffled(op, input, shape);
  ShuffleAxes axes = pixel_axes(result, input, downscale_factor);
  std::swap(axes.first, axes.second);
  return shuffle_into(op, result, input, axes, pixel_shuffle, downscale_factor);
}

Tensor nn::functional::channel_shuffle(const Tensor& input, std::int64_t groups) {
  constexpr OpName op = "channel_shuffle";
  if (impl(input, op).rank() < 3)
    fail(op, "expected shape [N, C, ...] of at least 3 sizes, got {}", input.shape());
  if (groups <= 0 || input.size(1) % groups != 0)
    fail(op, "the groups must divide the channels of shape {}, got {}", input.shape(), groups);
  const std::int64_t members = input.size(1) / groups;
  const std::int64_t count = std::min(groups, input.size(1));
  const Tensor result = allocate_shuffled(op, input, input.shape());
  ShuffleAxes axes(input, result, 1);
  axes.add(members, input.stride(1), result.stride(1) * count);
  axes.add(count, input.stride(1) * members, result.stride(1));
  for (int d = 2; d < input.dim(); ++d) axes.add(input.size(d), input.stride(d), result.stride(d));
  return shuffle_into(op, result, input, axes, channel_shuffle, std::max<std::int64_t>(members, 1));
}

}  // namespace kiln
