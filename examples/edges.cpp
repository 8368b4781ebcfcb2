// Finds the edges in a photo: grey, blur, Sobel. It uses only slices and arithmetic.

#include <kiln/kiln.h>

#include <filesystem>
#include <iostream>
#include <string>

#include "common/choose_device.h"
#include "common/image.h"

namespace {

using kiln::Tensor;

constexpr const char* usage =
    "usage: edges PHOTO [OUTPUT.png]\n"
    "Writes the edges of a photo to OUTPUT.png, by default edges.png. KILN_DEVICE chooses the "
    "device.\n";

Tensor to_grey(const Tensor& rgb) {
  return 0.299 * rgb.select(2, 0) + 0.587 * rgb.select(2, 1) + 0.114 * rgb.select(2, 2);
}

/// Views of each pixel's two neighbours along a dimension. The border repeats, so it makes no false edge.
std::pair<Tensor, Tensor> neighbours(const Tensor& image, int dim) {
  const Tensor padded = kiln::cat({image.slice(dim, 0, 1), image, image.slice(dim, -1)}, dim);
  return {padded.slice(dim, 0, -2), padded.slice(dim, 2)};
}

/// The filter [1 2 1] / 4.
Tensor smooth(const Tensor& image, int dim) {
  const auto [before, after] = neighbours(image, dim);
  return (before + 2 * image + after) / 4;
}

/// The filter [-1 0 1].
Tensor slope(const Tensor& image, int dim) {
  const auto [before, after] = neighbours(image, dim);
  return after - before;
}

/// Smoothing twice each way is the 5x5 binomial filter, which is close to a Gaussian.
Tensor blur(const Tensor& image) { return smooth(smooth(smooth(smooth(image, 0), 0), 1), 1); }

Tensor sobel(const Tensor& image) {
  const Tensor across = slope(smooth(image, 0), 1);
  const Tensor down = slope(smooth(image, 1), 0);
  return kiln::sqrt(across * across + down * down);
}

/// The strongest edge becomes white, unless the picture is flat to within one grey level.
Tensor to_pixels(const Tensor& strength) {
  return (strength * (255 / strength.max().clamp(1))).round().to(kiln::uint8);
}

void run(const std::string& input, const std::string& output) {
  std::error_code either_missing;
  if (std::filesystem::equivalent(input, output, either_missing)) {
    throw std::runtime_error("the output would overwrite the photo " + input + "; name another file");
  }
  const kiln::Device device = kiln::examples::choose_device();
  const Tensor photo = kiln::examples::read_image(input).to(device);
  kiln::examples::write_png(output, to_pixels(sobel(blur(to_grey(photo)))));
  std::cout << "wrote " << output << " (" << photo.size(1) << "x" << photo.size(0) << ")\n";
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  if (arguments.size() == 1 && (arguments[0] == "--help" || arguments[0] == "-h")) {
    std::cout << usage;
    return 0;
  }
  if (arguments.empty() || arguments.size() > 2 || arguments[0].starts_with('-') ||
      arguments.back().starts_with('-')) {
    std::cerr << usage;
    return 2;
  }
  try {
    run(arguments[0], arguments.size() == 2 ? arguments[1] : "edges.png");
  } catch (const std::exception& error) {
    std::cerr << "edges: " << error.what() << '\n';
    return 1;
  }
}
