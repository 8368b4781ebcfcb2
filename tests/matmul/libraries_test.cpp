// Which products oneDNN serves. It shows as a product that launches none of kiln's kernels.

#include <dlfcn.h>

#include <cstdlib>

#include "matmul/reference.h"

namespace kiln::test {
namespace {

bool is_turned_off(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr && std::string_view(value) == "none";
}

TEST_CASE("oneDNN multiplies large transposed matrices without a copy, unless it is turned off") {
  SKIP_UNLESS(!on_cuda(), "runs on the CPU only");
  const bool is_installed =
      dlopen("libdnnl.so.3", RTLD_LAZY) != nullptr || dlopen("libdnnl.so.2", RTLD_LAZY) != nullptr;
  const Tensor a = ones({650, 650});
  CHECK(count_launches([&] { a.t().mm(a.t()); }) ==
        (is_installed && !is_turned_off("KILN_ONEDNN_LIBRARY") ? 0 : 1));
}

}  // namespace
}  // namespace kiln::test
