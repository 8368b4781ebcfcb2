#include <kiln/kiln.h>

#include <cstdlib>

extern "C" int LLVMFuzzerTestOneInput(const std::byte* data, std::size_t size) {
  try {
    std::size_t loaded = 0;
    for (const auto& [name, tensor] : kiln::load_safetensors(std::span(data, size), {.device = "cpu"})) {
      loaded += name.size() + tensor.numel() * tensor.element_size();
    }
    // Widening at most doubles an element.
    if (loaded > 2 * size) std::abort();
  } catch (const kiln::Error& error) {
    if (!std::string_view(error.what()).starts_with("load: ")) std::abort();
  }
  return 0;
}
