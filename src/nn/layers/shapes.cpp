#include "kiln/layers/shapes.h"

#include "kiln/shapes.h"
#include "nn/layers/shared.h"

namespace kiln::nn {
namespace {

const UnfoldOptions& checked_columns(OpName op, const Dims& kernel_size, const UnfoldOptions& options) {
  checked_axes(op, "kernel_size", kernel_size, 2, 1);
  checked_axes(op, "dilation", options.dilation, 2, 1);
  checked_axes(op, "padding", options.padding, 2, 0);
  checked_axes(op, "stride", options.stride, 2, 1);
  return options;
}

[[gnu::cold]] std::string describe_columns(const Dims& kernel_size, const UnfoldOptions& options) {
  return fmt::format("kernel_size={}, dilation={}, padding={}, stride={}", python_size(kernel_size),
                     python_size(options.dilation), python_size(options.padding),
                     python_size(options.stride));
}

}  // namespace

[[gnu::cold]] Flatten::Flatten(std::int64_t start_dim, std::int64_t end_dim)
    : start_dim_(start_dim), end_dim_(end_dim) {}
Tensor Flatten::forward(const Tensor& input) const { return input.flatten(start_dim_, end_dim_); }
[[gnu::cold]] std::string Flatten::extra_repr() const {
  return fmt::format("start_dim={}, end_dim={}", start_dim_, end_dim_);
}

[[gnu::cold]] Unflatten::Unflatten(std::int64_t dim, const Dims& unflattened_size)
    : dim_(dim), unflattened_size_(unflattened_size) {}
Tensor Unflatten::forward(const Tensor& input) const { return input.unflatten(dim_, unflattened_size_); }
[[gnu::cold]] std::string Unflatten::extra_repr() const {
  return fmt::format("dim={}, unflattened_size={}", dim_, python_tuple(unflattened_size_));
}

[[gnu::cold]] PixelShuffle::PixelShuffle(std::int64_t upscale_factor)
    : upscale_factor_(checked_positive("PixelShuffle", "upscale_factor", upscale_factor)) {}
Tensor PixelShuffle::forward(const Tensor& input) const { return pixel_shuffle(input, upscale_factor_); }
[[gnu::cold]] std::string PixelShuffle::extra_repr() const {
  return fmt::format("upscale_factor={}", upscale_factor_);
}

[[gnu::cold]] PixelUnshuffle::PixelUnshuffle(std::int64_t downscale_factor)
    : downscale_factor_(checked_positive("PixelUnshuffle", "downscale_factor", downscale_factor)) {}
Tensor PixelUnshuffle::forward(const Tensor& input) const {
  return pixel_unshuffle(input, downscale_factor_);
}
[[gnu::cold]] std::string PixelUnshuffle::extra_repr() const {
  return fmt::format("downscale_factor={}", downscale_factor_);
}

[[gnu::cold]] ChannelShuffle::ChannelShuffle(std::int64_t groups)
    : groups_(checked_positive("ChannelShuffle", "groups", groups)) {}
Tensor ChannelShuffle::forward(const Tensor& input) const { return channel_shuffle(input, groups_); }
[[gnu::cold]] std::string ChannelShuffle::extra_repr() const { return fmt::format("groups={}", groups_); }

[[gnu::cold]] Upsample::Upsample(const Options& options) : options_(options) {
  options_.mode = checked_choice(
      "Upsample", "mode", options.mode,
      {"nearest", "nearest-exact", "area", "linear", "bilinear", "trilinear", "bicubic", "lanczos"});
  if (options.size.empty() == options.scale_factor.empty())
    fail("Upsample", "give either size or scale_factor");
}

Tensor Upsample::forward(const Tensor& input) const { return interpolate(input, options_); }

[[gnu::cold]] std::string Upsample::extra_repr() const {
  if (!options_.size.empty())
    return fmt::format("size={}, mode='{}'", python_size(options_.size), options_.mode);
  std::string factors;
  for (const double factor : options_.scale_factor)
    factors += fmt::format("{}{}", factors.empty() ? "" : ", ", python_float(factor));
  if (options_.scale_factor.size() > 1) factors = fmt::format("({})", factors);
  return fmt::format("scale_factor={}, mode='{}'", factors, options_.mode);
}

[[gnu::cold]] Unfold::Unfold(const Dims& kernel_size, const Options& options)
    : kernel_size_(kernel_size), options_(checked_columns("Unfold", kernel_size, options)) {}
Tensor Unfold::forward(const Tensor& input) const {
  return functional::unfold(input, kernel_size_, options_);
}
[[gnu::cold]] std::string Unfold::extra_repr() const { return describe_columns(kernel_size_, options_); }

[[gnu::cold]] Fold::Fold(const Dims& output_size, const Dims& kernel_size, const Options& options)
    : output_size_(output_size),
      kernel_size_(kernel_size),
      options_(checked_columns("Fold", kernel_size, options)) {
  checked_axes("Fold", "output_size", output_size, 2, 0);
}

Tensor Fold::forward(const Tensor& input) const {
  return functional::fold(input, output_size_, kernel_size_, options_);
}

[[gnu::cold]] std::string Fold::extra_repr() const {
  return fmt::format("output_size={}, {}", python_size(output_size_),
                     describe_columns(kernel_size_, options_));
}

}  // namespace kiln::nn
