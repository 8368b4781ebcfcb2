// Races on shared memory, and reads of memory that nothing wrote.
#include "simulator/poison.h"
#include "simulator/selftest/harness.h"

namespace sim::test {
namespace {

/// The report of a launch's hazard, or "".
template <class... Arguments>
std::string hazard_of(CUfunction function, Shape shape, Arguments... arguments) {
  kiln_sim_take_hazards();
  OK(Gpu::run(function, shape, arguments...));
  return kiln_sim_take_hazards() == 0 ? "" : kiln_sim_last_violation();
}

bool mentions(const std::string& text, const char* words) { return text.find(words) != std::string::npos; }

}  // namespace

TEST_CASE_FIXTURE(Gpu, "two threads that share a byte need a barrier between them") {
  CUfunction pair = kernel(R"(
    __device__ void use(volatile int* cell, int how, int* out) {
      if (how == 0) *out = *cell;
      if (how == 1) *cell = 1;
      if (how == 2) atomicAdd((int*)cell, 1);
    }
    KERNEL(int* out, int first, int second, int other, int barrier) {
      __shared__ int cell;
      if (threadIdx.x == 0) cell = 0;
      __syncthreads();
      if (threadIdx.x == 0) use(&cell, first, out);
      if (barrier == 1) __syncwarp();
      if (barrier == 2) __syncthreads();
      if (threadIdx.x == other) use(&cell, second, out + 1);
    })");
  enum { reads, writes, updates };
  enum { no_barrier, warp_barrier, block_barrier };
  const CUdeviceptr out = allocate(8);
  for (const int first : {reads, writes, updates}) {
    for (const int second : {reads, writes, updates}) {
      for (const int other : {0, 1, 32, 1023}) {
        for (const int barrier : {no_barrier, warp_barrier, block_barrier}) {
          INFO("uses ", first, " and ", second, ", thread ", other, ", barrier ", barrier);
          const bool ordered =
              other == 0 || barrier == block_barrier || (barrier == warp_barrier && other < 32);
          const bool harmless = first == second && first != writes;
          const std::string hazard = hazard_of(pair, {.threads = 1024}, out, first, second, other, barrier);
          CHECK(mentions(hazard, "race on shared memory") == (!ordered && !harmless));
        }
      }
    }
  }
}

TEST_CASE_FIXTURE(Gpu, "threads may write neighbouring bytes, but not one that a wide access covers") {
  CUfunction bytes = kernel(R"(
    KERNEL(int4* out, int wide) {
      __shared__ int4 cells[2];
      ((volatile char*)cells)[threadIdx.x] = 1;
      if (wide && threadIdx.x == 16) *out = cells[1];
    })");
  CHECK(hazard_of(bytes, {}, allocate(16), 0).empty());
  CHECK(mentions(hazard_of(bytes, {}, allocate(16), 1), "another thread's write from this read"));
}

TEST_CASE_FIXTURE(Gpu, "each block's shared memory starts unwritten") {
  CUfunction relay = kernel(R"(
    KERNEL(int* out) {
      __shared__ volatile int cell;
      if (blockIdx.x == 0 && threadIdx.x == 0) cell = 7;
      __syncthreads();
      out[threadIdx.x] = cell;
    })");
  CHECK(hazard_of(relay, {}, allocate(128)).empty());
  CHECK(mentions(hazard_of(relay, {.blocks = 2}, allocate(128)), "shared memory that nothing wrote"));
}

TEST_CASE_FIXTURE(Gpu, "global memory is unwritten until a kernel, a copy or a fill writes it") {
  CUfunction copy = kernel("KERNEL(char* out, const char* in) { out[threadIdx.x] = in[threadIdx.x]; }");
  const CUdeviceptr out = allocate(32);
  const auto is_written = [&](CUdeviceptr memory) { return hazard_of(copy, {}, out, memory).empty(); };
  const CUdeviceptr memory = allocate(32);
  CHECK(mentions(hazard_of(copy, {}, out, memory), "global memory that nothing wrote"));
  OK(cuMemsetD8(memory, 1, 31));
  CHECK(mentions(hazard_of(copy, {}, out, memory), "at offset 31"));

  const CUdeviceptr second = allocate(32);
  OK(cuMemcpyDtoD(second, memory, 32));
  CHECK_FALSE(is_written(second));
  CHECK(is_written(out));
  CHECK_MESSAGE(is_written(upload(std::vector(4, poison_bits))), "data may look like poison");

  const CUdeviceptr reused = upload(std::vector<char>(32));
  CHECK(is_written(reused));
  OK(cuMemsetD32(reused, static_cast<uint32_t>(poison_bits), 8));
  CHECK_FALSE(is_written(reused));

  CUfunction add = kernel("KERNEL(int* out) { atomicAdd(out, 1); }");
  CHECK(mentions(hazard_of(add, {}, allocate(4)), "nothing wrote"));
}

TEST_CASE_FIXTURE(Gpu, "each warp's atomic update is counted") {
  const uint64_t before = kiln_sim_counters().atomics;
  OK(run(kernel("KERNEL(int* cells) { atomicAdd(cells + threadIdx.x, 1); }"), {.threads = 64},
         upload(std::vector<int>(64))));
  CHECK(kiln_sim_counters().atomics - before == 2);
}

}  // namespace sim::test
