#include <kiln/kiln.h>

#include <cstdlib>

extern "C" int LLVMFuzzerTestOneInput(const std::byte* data, std::size_t size) {
  try {
    std::size_t loaded = 0;
    for (const auto& item : kiln::load_npz(std::span(data, size), {.device = "cpu"}))
      loaded += item.second.numel() * item.second.element_size();
    // The limit on unpacking, doubled by widening.
    if (loaded > 2 * ((std::size_t{256} << 20) + 100 * size)) std::abort();
  } catch (const kiln::Error& error) {
    if (!std::string_view(error.what()).starts_with("load: ")) std::abort();
  }
  return 0;
}
