// Which lane holds which element, by an independent account: the layouts that CuTe prints for its traits
// SM80_16x8x16_F32F16F16F32_TN, its bfloat16 twin, SM75_U32x4_LDSM_N and SM75_U16x8_LDSM_T, in
// cute/atom/mma_traits_sm80.hpp and copy_traits_sm75.hpp of NVIDIA's CUTLASS 4.2.0.

#include <numeric>
#include <utility>

#include "simulator/selftest/harness.h"

namespace sim::test {
namespace {

/// Sizes with their strides, fastest first: the lane's, and then the value's.
struct CuteLayout {
  std::vector<std::pair<int, int>> modes;

  int operator()(int lane, int value) const {
    int rest = lane + 32 * value;
    int place = 0;
    for (const auto& [size, stride] : modes) {
      place += rest % size * stride;
      rest /= size;
    }
    return place;
  }
};

/// Each lane's values in turn.
template <class T>
std::vector<T> dealt(const CuteLayout& layout, const std::vector<T>& matrix) {
  const int count = static_cast<int>(matrix.size()) / 32;
  std::vector<T> values;
  values.reserve(matrix.size());
  for (int i = 0; i < 32 * count; ++i) values.push_back(matrix[layout(i / count, i % count)]);
  return values;
}

}  // namespace

TEST_CASE_FIXTURE(Gpu, "mma takes and gives its elements where CuTe places them") {
  // To column-major places in A[m, k], B[n, k] and C[m, n].
  const CuteLayout a_layout{{{4, 32}, {8, 1}, {2, 16}, {2, 8}, {2, 128}}};
  const CuteLayout b_layout{{{4, 16}, {8, 1}, {2, 8}, {2, 64}}};
  const CuteLayout c_layout{{{4, 32}, {8, 1}, {2, 16}, {2, 8}}};
  // Whole numbers that bfloat16 holds, no two alike in one matrix.
  std::vector<float> a(256);
  std::vector<float> b(128);
  std::vector<float> c(128);
  for (int i = 0; i < 256; ++i) a[i] = static_cast<float>(i * 37 % 256 - 128);
  for (int i = 0; i < 128; ++i) b[i] = static_cast<float>(i * 29 % 128 - 50);
  std::iota(c.begin(), c.end(), 0.5F);
  std::vector<float> expected = c;
  for (int i = 0; i < 128; ++i) {
    for (int k = 0; k < 16; ++k) expected[i] += a[i % 16 + 16 * k] * b[i / 16 + 8 * k];
  }
  for (const std::string type : {"f16", "bf16"}) {
    CUfunction product = kernel("#define HALF \"" + type + R"("
      __device__ unsigned pair(const float* two) {
        unsigned word;
        asm("cvt.rn." HALF "x2.f32 %0, %1, %2;" : "=r"(word) : "f"(two[1]), "f"(two[0]));
        return word;
      }
      KERNEL(const float* a, const float* b, float* c) {
        a += 8 * threadIdx.x, b += 4 * threadIdx.x, c += 4 * threadIdx.x;
        asm("mma.sync.aligned.m16n8k16.row.col.f32." HALF "." HALF ".f32 "
            "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
            : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
            : "r"(pair(a)), "r"(pair(a + 2)), "r"(pair(a + 4)), "r"(pair(a + 6)), "r"(pair(b)), "r"(pair(b + 2)));
      })");
    const CUdeviceptr sums = upload(dealt(c_layout, c));
    OK(run(product, {}, upload(dealt(a_layout, a)), upload(dealt(b_layout, b)), sums));
    CHECK(download<float>(sums, 128) == dealt(c_layout, expected));
  }
}

TEST_CASE_FIXTURE(Gpu, "ldmatrix deals its elements as CuTe does") {
  // CuTe counts bits. In 16-bit elements, lane l names the eight from 8 l on, and these are what lanes get.
  const CuteLayout plain{{{32, 2}, {2, 1}, {4, 64}}};
  const CuteLayout transposed{{{4, 16}, {8, 1}, {2, 8}, {4, 64}}};
  std::vector<uint16_t> elements(256);
  std::iota(elements.begin(), elements.end(), 1000);
  for (const std::string form : {"", ".trans"}) {
    // The rows lie in another order than their lanes.
    CUfunction deal = kernel("#define FORM \"" + form + R"("
      KERNEL(uint4* data) {
        __shared__ uint4 rows[32];
        uint4* own = rows + threadIdx.x * 7 % 32;
        *own = data[threadIdx.x];
        __syncwarp();
        uint4 got;
        asm volatile("ldmatrix.sync.aligned.m8n8.x4" FORM ".shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(got.x), "=r"(got.y), "=r"(got.z), "=r"(got.w)
                     : "r"(unsigned(__cvta_generic_to_shared(own))) : "memory");
        data[threadIdx.x] = got;
      })");
    const CUdeviceptr data = upload(elements);
    OK(run(deal, {}, data));
    CHECK(download<uint16_t>(data, 256) == dealt(form.empty() ? plain : transposed, elements));
  }
}

TEST_CASE_FIXTURE(Gpu,
                  "an asynchronous copy arrives at its wait, and for other threads at the next barrier") {
  CUfunction copy = kernel(R"(
    KERNEL(const uint4* in, unsigned* out, int waits, int barrier) {
      __shared__ uint4 packs[64];
      asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
                   :: "r"(unsigned(__cvta_generic_to_shared(packs + threadIdx.x))),
                      "l"(__cvta_generic_to_global(in + threadIdx.x)), "r"(threadIdx.x < 2 ? 16 : 0) : "memory");
      if (barrier == 1) __syncthreads();
      if (waits) asm volatile("cp.async.wait_all;" ::: "memory");
      if (barrier == 2) __syncthreads();
      out[threadIdx.x] = packs[63 - threadIdx.x].w;
    })");
  const CUdeviceptr in = upload(std::vector<uint32_t>{1, 2, 3, 4, 5, 6, 7, 8});
  const CUdeviceptr out = allocate(256);
  const auto hazards = [&](int waits, int barrier) {
    kiln_sim_take_hazards();
    OK(run(copy, {.threads = 64}, in, out, waits, barrier));
    return kiln_sim_take_hazards();
  };
  CHECK(hazards(0, 2) == 1);
  CHECK(hazards(1, 1) == 1);
  CHECK(hazards(1, 2) == 0);
  std::vector<uint32_t> expected(64);
  expected[62] = 8;
  expected[63] = 4;
  CHECK(download<uint32_t>(out, 64) == expected);
}

}  // namespace sim::test
