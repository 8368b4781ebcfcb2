// From a manifest's text as far as each kernel's source, which is all that comes before a compiler.

#include "launch/warm/manifest.h"

#include <cstdlib>

#include "jit/source.h"
#include "kiln/error.h"
#include "launch/warm/catalogue.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  using namespace kiln::launch;
  Manifest manifest;
  std::vector<KernelChoice> kernels;
  const auto platform = size % 2 == 0 ? kiln::jit::Platform::cpu : kiln::jit::Platform::cuda;
  try {
    manifest.add_text({data, size}, "input");
    kernels = kernels_for(manifest, platform);
  } catch (const kiln::Error&) {
    kernels.clear();
  }

  // Whatever was accepted is written in a form that reads back the same.
  Manifest again;
  again.add_text(manifest.text(), "output");
  if (again.text() != manifest.text()) std::abort();

  for (const KernelChoice& kernel : kernels) {
    // Not the copies, fills and sums that come with every manifest.
    if (std::string_view(data, size).find(kernel.definition->name) == std::string_view::npos) continue;
    generate_source(make_recipe(*kernel.definition, kernel.signature), kernel.variant, platform);
  }
  return 0;
}
