#include "resnet50/crop.h"

#include <kiln/kiln.h>

#include <algorithm>
#include <cmath>

namespace kiln::resnet50 {
namespace {

constexpr std::int64_t crop_size = 224;
/// The crop is 95% of it.
constexpr std::int64_t shorter_side = 235;

/// Keys's cubic with a = -0.5.
double cubic(double distance) {
  const double x = std::abs(distance);
  if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
  return x < 2 ? ((-0.5 * x + 2.5) * x - 4) * x + 2 : 0;
}

/// Resizing and cropping along one axis, as a matrix over the pixels from `first` on that the crop sees.
struct Filter {
  Filter(std::int64_t pixels, std::int64_t resized, Device device) {
    const double scale = static_cast<double>(pixels) / static_cast<double>(resized);
    // When shrinking, the cubic widens to cover all the pixels that a result stands for.
    const double width = std::max(scale, 1.0);
    // Halves go to the even neighbour, as in Python.
    const double margin = std::nearbyint(static_cast<double>(resized - crop_size) / 2);
    const auto centre = [&](std::int64_t i) { return (margin + static_cast<double>(i) + 0.5) * scale - 0.5; };
    first = std::max<std::int64_t>(std::llround(centre(0) - 2 * width), 0);
    const std::int64_t count =
        std::min<std::int64_t>(std::llround(centre(crop_size - 1) + 2 * width) + 1, pixels) - first;
    std::vector<float> taps;
    for (std::int64_t i = 0; i < crop_size; ++i) {
      for (std::int64_t pixel = first; pixel < first + count; ++pixel)
        taps.push_back(static_cast<float>(cubic((static_cast<double>(pixel) - centre(i)) / width)));
    }
    weights = tensor(taps, {.device = device}).view({crop_size, count});
    weights /= weights.sum(1, true);
  }

  Tensor seen(const Tensor& image, int dim) const { return image.narrow(dim, first, weights.size(1)); }

  std::int64_t first;
  Tensor weights;
};

Tensor to_pixels(const Tensor& values) { return (values + 0.5).floor().clamp(0, 255); }

}  // namespace

Tensor central_crop(const Tensor& photo) {
  const std::int64_t shortest = std::min(photo.size(0), photo.size(1));
  const Filter down(photo.size(0), photo.size(0) * shorter_side / shortest, photo.device());
  const Filter across(photo.size(1), photo.size(1) * shorter_side / shortest, photo.device());
  const Tensor planes = across.seen(down.seen(photo, 0), 1).permute({2, 0, 1}).contiguous().to(float32);
  // Pillow goes across first, and rounds in between.
  const Tensor narrowed = to_pixels(matmul(planes, across.weights.t()));
  return to_pixels(matmul(down.weights, narrowed)).to(uint8).permute({1, 2, 0}).contiguous();
}

}  // namespace kiln::resnet50
