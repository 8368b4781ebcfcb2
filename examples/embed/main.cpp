// A service in miniature. Worker threads match the pixels of incoming frames to a shared palette, with
// kernels that are linked into the executable, so it needs no compiler, no NVRTC and no cache.
//
// After changing the operations, record the manifest again with `KILN_RECORD=kernels.manifest embed
// --compile`.

#include <kiln/kiln.h>

#include <cstdint>
#include <future>
#include <iostream>
#include <string_view>
#include <vector>

extern "C" const std::byte _binary_kernels_bundle_start[];
extern "C" const std::byte _binary_kernels_bundle_end[];

namespace {

constexpr int workers = 4;
constexpr const char* colour_names[workers] = {"red", "green", "blue", "yellow"};
constexpr std::uint8_t colours[3 * workers] = {255, 0, 0, 0, 255, 0, 0, 0, 255, 255, 255, 0};

/// Stands for a camera: RGB bytes in one colour, dimmed unevenly, and of another size for each worker.
std::vector<std::uint8_t> receive_frame(int worker) {
  std::vector<std::uint8_t> bytes;
  for (int pixel = 0; pixel < 1 + 500 * worker; ++pixel) {
    for (const int channel : std::span(colours).subspan(3 * worker, 3))
      bytes.push_back(channel * (70 + pixel % 30) / 100);
  }
  return bytes;
}

/// The row of the palette that is nearest to the frame's pixels on average.
std::int64_t dominant_colour(std::vector<std::uint8_t>& frame, const kiln::Tensor& palette) {
  const kiln::Tensor bytes = kiln::from_blob(frame.data(), frame.size(), {.dtype = kiln::uint8});
  const kiln::Tensor pixels = bytes.view({-1, 1, 3}).to(palette);
  const kiln::Tensor distances = (pixels - palette).square().sum(2).sqrt();
  return distances.mean(0).argmin().item<std::int64_t>();
}

void serve() {
  const kiln::Device device = kiln::default_device();
  const kiln::Tensor palette = kiln::tensor(std::span(colours)).view({-1, 3}).to(kiln::float32);
  // The workers read the palette from streams of their own.
  kiln::synchronize(device);

  std::vector<std::future<std::int64_t>> answers;
  answers.reserve(workers);
  for (int worker = 0; worker < workers; ++worker) {
    answers.push_back(std::async(std::launch::async, [&palette, device, worker] {
      const kiln::StreamGuard guard{kiln::Stream(device)};
      std::vector<std::uint8_t> frame = receive_frame(worker);
      return dominant_colour(frame, palette);
    }));
  }
  for (int worker = 0; worker < workers; ++worker) {
    std::cout << "frame " << worker << " is " << colour_names[answers[worker].get()] << '\n';
  }
}

}  // namespace

int main(int argc, char** argv) {
  try {
    std::cerr << "device: " << kiln::describe(kiln::default_device()) << '\n';
    if (argc < 2 || std::string_view(argv[1]) != "--compile") {
      kiln::set_compile_enabled(false);
      kiln::load_bundle(std::span(_binary_kernels_bundle_start, _binary_kernels_bundle_end));
      kiln::preload(kiln::default_device());
    }
    serve();
    std::cout << kiln::kernel_stats().compiled << " kernels compiled\n";
  } catch (const kiln::Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
