#include <kiln/kiln.h>

#include <cstdlib>

extern "C" int LLVMFuzzerTestOneInput(const std::byte* data, std::size_t size) {
  try {
    const kiln::Tensor tensor = kiln::load_npy(std::span(data, size), {.device = "cpu"});
    // Widening at most doubles an element.
    if (static_cast<std::size_t>(tensor.numel() * tensor.element_size()) > 2 * size) std::abort();
  } catch (const kiln::Error& error) {
    // Any other message means that a bad header got past the reader's own checks.
    if (!std::string_view(error.what()).starts_with("load: ")) std::abort();
  }
  return 0;
}
