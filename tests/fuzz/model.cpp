#include <kiln/kiln.h>

extern "C" int LLVMFuzzerTestOneInput(const std::byte* data, std::size_t size) {
  // The seeds have no checksums, which PyTorch allows, or no changed byte would get past the archive.
  try {
    kiln::load_model(std::span(data, size), {.device = "cpu"}).outputs();
  } catch (const kiln::Error&) {
    return 0;  // Any other exception is a fault.
  }
  return 0;
}
