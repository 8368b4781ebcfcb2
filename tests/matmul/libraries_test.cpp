// Which products a vendor's library serves. It shows as a product that launches none of kiln's kernels.

#include <dlfcn.h>

#include <cstdlib>

#include "matmul/reference.h"

namespace kiln::test {
namespace {

bool is_turned_off(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr && std::string_view(value) == "none";
}

bool has_simulated_cublaslt() {
  if (!on_cuda()) return false;
  ones({2, 2}).mm(ones({2, 2}));
  void* library = dlopen("libcublasLt.so.13", RTLD_LAZY | RTLD_NOLOAD);
  return library != nullptr && dlsym(library, "kiln_sim_cublaslt_products") != nullptr;
}

TEST_CASE("oneDNN multiplies large transposed matrices without a copy, unless it is turned off") {
  SKIP_UNLESS(!on_cuda(), "runs on the CPU only");
  const bool is_installed =
      dlopen("libdnnl.so.3", RTLD_LAZY) != nullptr || dlopen("libdnnl.so.2", RTLD_LAZY) != nullptr;
  const Tensor a = ones({650, 650});
  CHECK(count_launches([&] { a.t().mm(a.t()); }) ==
        (is_installed && !is_turned_off("KILN_ONEDNN_LIBRARY") ? 0 : 1));
}

TEST_CASE("cuBLASLt takes transposed, broadcast and misaligned operands and a bias without a kernel") {
  if (!has_simulated_cublaslt()) return;
  Random random(1);
  for (const DType dtype : {float16, bfloat16, float32, float64}) {
    const Tensor a = make(whole_numbers(random, {2, 3, 5, 41}, dtype)).transpose(0, 1).narrow(3, 1, 40);
    const Tensor weight = make(whole_numbers(random, {8, 40}, dtype));
    const Tensor bias = zeros({9}, {.dtype = dtype}).narrow(0, 1, 8);
    Tensor result;
    CHECK(count_launches([&] { result = linear(a, weight, bias); }) == 0);
    expect_array(result, reference_product(read(a), read(weight.t())), exact);
  }
}

TEST_CASE("a plan is not reused for less aligned operands or for another bias") {
  if (!has_simulated_cublaslt()) return;
  const Tensor memory = arange(200, {.dtype = float32});
  const Tensor identity = eye(8);
  for (const std::int64_t start : {0, 64, 4, 1}) {
    const Tensor a = memory.narrow(0, start, 64).view({8, 8});
    const Tensor bias = memory.narrow(0, start, 8);
    expect_equal(linear(a, identity, bias), a + bias);
  }
}

TEST_CASE("the template serves a product that cuBLASLt refuses or that it is not asked for") {
  if (!on_cuda() || (!has_simulated_cublaslt() && !is_turned_off("KILN_CUBLASLT_LIBRARY"))) return;
  // The simulated library has no algorithm for a sum of 113 terms.
  const Tensor a = ones({2, is_turned_off("KILN_CUBLASLT_LIBRARY") ? 3 : 113});
  const Tensor b = a.t();
  for (int round = 0; round < 2; ++round) {
    Tensor result;
    CHECK(count_launches([&] { result = a.mm(b); }) == 1);
    expect_equal(result, full({2, 2}, static_cast<double>(a.size(1))));
  }
}

}  // namespace
}  // namespace kiln::test
