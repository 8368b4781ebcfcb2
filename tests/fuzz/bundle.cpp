#include <stdexcept>

#include "cache/fields.h"
#include "jit/bundles.h"

namespace {

void open_bundle(std::string bytes) {
  try {
    const kiln::jit::KernelBundle bundle("input", std::move(bytes));
    for (const kiln::jit::StoredKernel& kernel : bundle.kernels()) {
      for (const kiln::jit::Target& target : bundle.targets())
        bundle.find(kernel.recipe, kernel.variant, target);
    }
  } catch (const std::runtime_error&) {
    return;
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  const std::string_view bytes(data, size);
  open_bundle(std::string(bytes));

  // Again with the checksum and the length put right, or no mutation would get past them.
  kiln::cache::FieldReader reader(bytes);
  const std::string_view magic = reader.raw(8);
  reader.key();
  reader.number();
  const std::string_view body = reader.rest();
  open_bundle(kiln::cache::FieldWriter().raw(magic).key(kiln::cache::hash(body)).text(body).bytes());
  return 0;
}
