// Which products cuBLASLt serves. It shows as a product that launches none of kiln's kernels.

#include "cuda/simulation.h"
#include "matmul/reference.h"

namespace kiln::test {
namespace {

bool has_simulated_cublaslt() {
  return is_simulated_library_offered("libcublasLt.so.13", "KILN_CUBLASLT_LIBRARY");
}

TEST_CASE("cuBLASLt takes transposed, broadcast and misaligned operands and a bias without a kernel") {
  SKIP_UNLESS(has_simulated_cublaslt(), "needs the simulated cuBLASLt");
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

TEST_CASE("a product of transposed heads submits as much for many heads as for a few") {
  SKIP_UNLESS(has_simulated_cublaslt(), "needs the simulated cuBLASLt");
  Random random(2);
  for (const std::int64_t heads : {4, 9}) {
    const Tensor q = make(whole_numbers(random, {heads + 1, 3, heads, 8})).transpose(1, 2);
    const Tensor k = make(whole_numbers(random, {heads + 1, 5, heads, 8})).permute({0, 2, 3, 1});
    const Tensor v = make(whole_numbers(random, {heads + 1, 5, heads, 8})).transpose(1, 2);
    Tensor scores;
    Tensor mixed;
    // Two copies and a call; then one copy and a call, since the scores are dense.
    const Graph first([&] { scores = q.matmul(k); });
    const Graph second([&] { mixed = scores.matmul(v); });
    CHECK(first.size() == 3);
    CHECK(second.size() == 2);
    first.replay();
    second.replay();
    expect_array(scores, reference_product(read(q), read(k)), exact);
    expect_array(mixed, reference_product(read(scores), read(v)), exact);
  }
}

TEST_CASE("a plan is not reused for less aligned operands or for another bias") {
  SKIP_UNLESS(has_simulated_cublaslt(), "needs the simulated cuBLASLt");
  const Tensor memory = arange(200, {.dtype = float32});
  const Tensor identity = eye(8);
  for (const std::int64_t start : {0, 64, 4, 1}) {
    const Tensor a = memory.narrow(0, start, 64).view({8, 8});
    const Tensor bias = memory.narrow(0, start, 8);
    Tensor result;
    CHECK(count_launches([&] { result = linear(a, identity, bias); }) == 0);
    expect_equal(result, a + bias);
  }
}

TEST_CASE("the template serves a product that cuBLASLt refuses or that it is not asked for") {
  SKIP_UNLESS(on_cuda() && (has_simulated_cublaslt() || is_turned_off("KILN_CUBLASLT_LIBRARY")),
              "needs the simulated cuBLASLt, or none");
  if (has_simulated_cublaslt()) REQUIRE(count_launches([a = ones({2, 2})] { a.mm(a); }) == 0);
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
