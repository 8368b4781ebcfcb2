// For each rule of the hardware, a kernel or a call that breaks it is caught.
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <bit>
#include <cmath>
#include <thread>

#include "simulator/selftest/harness.h"

namespace sim::test {
namespace {

const char* const copy_source = "KERNEL(float* out, const float* in) { out[threadIdx.x] = in[threadIdx.x]; }";

std::string ptx_with(const std::string& body) {
  return ".version 8.0\n.target sm_75\n.address_size 64\n.visible .entry kernel() {\n.reg .b32 %r<4>;\n" +
         body + "\nret;\n}";
}

}  // namespace

TEST_CASE_FIXTURE(Gpu, "an access outside a live allocation is refused") {
  CUfunction copy = kernel(copy_source);
  const CUdeviceptr whole = allocate(128);
  const CUdeviceptr small = allocate(124);
  OK(run(copy, {.threads = 31}, whole, small));
  SUBCASE("a read past the end") {
    REFUSED(run(copy, {}, whole, small), CUDA_ERROR_ILLEGAL_ADDRESS, "read: 4 bytes at offset 124");
  }
  SUBCASE("a write past the end") {
    REFUSED(run(copy, {}, small, whole), CUDA_ERROR_ILLEGAL_ADDRESS, "write");
  }
  SUBCASE("before the start") {
    REFUSED(run(copy, {}, whole, whole - 4), CUDA_ERROR_ILLEGAL_ADDRESS, "no live");
  }
  SUBCASE("after a free") {
    OK(cuMemFree(small));
    allocate(124);
    REFUSED(run(copy, {.threads = 1}, whole, small), CUDA_ERROR_ILLEGAL_ADDRESS, "no live allocation");
  }
  SUBCASE("pageable host memory") {
    std::array<float, 32> host{};
    REFUSED(run(copy, {}, whole, host.data()), CUDA_ERROR_ILLEGAL_ADDRESS,
            "neither device memory nor pinned");
  }
  CUdeviceptr later = 0;
  CHECK_MESSAGE(cuMemAlloc(&later, 4) == CUDA_ERROR_ILLEGAL_ADDRESS, "a fault ruins the context");
}

TEST_CASE_FIXTURE(Gpu, "shared, local and parameter memory have bounds") {
  CUfunction index = kernel(R"(
    struct Table { int values[4]; };
    KERNEL(int* out, const __grid_constant__ Table table, int in_shared, int in_local, int in_table) {
      extern __shared__ int shared[];
      volatile int local[8];
      for (int i = 0; i < 8; ++i) local[i] = i;
      shared[in_shared] = table.values[in_table];
      *out = shared[0] + local[in_local];
    })");
  const CUdeviceptr out = allocate(4);
  const std::array table{10, 20, 30, 40};
  const Shape shape{.threads = 1, .shared_bytes = 8};
  OK(run(index, shape, out, table, 0, 7, 2));
  CHECK(download<int>(out, 1)[0] == 37);
  SUBCASE("shared") {
    REFUSED(run(index, shape, out, table, 2, 0, 0), CUDA_ERROR_ILLEGAL_ADDRESS, "shared memory");
  }
  SUBCASE("local") {
    REFUSED(run(index, shape, out, table, 0, 8, 0), CUDA_ERROR_ILLEGAL_ADDRESS, "local memory");
  }
  SUBCASE("parameter") {
    REFUSED(run(index, shape, out, table, 0, 0, 99), CUDA_ERROR_ILLEGAL_ADDRESS, "parameter");
  }
}

TEST_CASE_FIXTURE(Gpu, "a misaligned vector access is refused, in any lane") {
  CUfunction vectors =
      kernel("KERNEL(float* p, int step) { *(float4*)(p + threadIdx.x * step) = float4{1, 2, 3, 4}; }");
  const CUdeviceptr memory = allocate(1024);
  OK(run(vectors, {}, memory, 4));
  REFUSED(run(vectors, {}, memory, 6), CUDA_ERROR_MISALIGNED_ADDRESS, "misaligned write of 16 bytes");
}

TEST_CASE_FIXTURE(Gpu, "a barrier that not all threads reach is refused") {
  CUfunction partial = kernel(R"(
    KERNEL(int* out, int count) {
      if (threadIdx.x >= count) return;
      __syncthreads();
      out[threadIdx.x] = 1;
    })");
  const CUdeviceptr out = allocate(256);
  OK(run(partial, {.threads = 64}, out, 64));
  SUBCASE("a warp is missing") {
    REFUSED(run(partial, {.threads = 64}, out, 32), CUDA_ERROR_LAUNCH_FAILED, "32 of 64");
  }
  SUBCASE("a lane is missing") {
    REFUSED(run(partial, {.threads = 64}, out, 63), CUDA_ERROR_LAUNCH_FAILED, "63 of 64");
  }
}

TEST_CASE_FIXTURE(Gpu, "a shuffle that a lane of its mask does not reach is refused") {
  CUfunction stuck = kernel(R"(
    KERNEL(int* out) {
      if (threadIdx.x < 16) out[threadIdx.x] = __shfl_down_sync(~0u, threadIdx.x, 1);
      __syncthreads();
    })");
  REFUSED(run(stuck, {}, allocate(128)), CUDA_ERROR_LAUNCH_FAILED, "not reached by all lanes");
}

TEST_CASE_FIXTURE(Gpu, "a missing barrier gives a wrong answer") {
  CUfunction racy = kernel(R"(
    KERNEL(int* out) {
      __shared__ int first;
      if (threadIdx.x == 0) first = 7;
      out[blockIdx.x * 64 + threadIdx.x] = *(volatile int*)&first;
    })");
  const CUdeviceptr out = allocate(512);
  OK(run(racy, {.blocks = 2, .threads = 64}, out));
  CHECK(download<int>(out, 128) != std::vector(128, 7));
  CHECK(kiln_sim_take_hazards() == 1);
}

TEST_CASE_FIXTURE(Gpu, "a launch beyond the hardware's limits is refused") {
  CUfunction empty = kernel("KERNEL() {}");
  REFUSED(launch(empty, {.blocks = 0}), CUDA_ERROR_INVALID_VALUE, "a grid of [0, 1, 1]");
  REFUSED(launch(empty, {.threads = 0}), CUDA_ERROR_INVALID_VALUE, "a block of [0, 1, 1]");
  REFUSED(launch(empty, {.blocks = 1U << 31}), CUDA_ERROR_INVALID_VALUE, "a grid");
  REFUSED(launch(empty, {.threads = 1025}), CUDA_ERROR_INVALID_VALUE, "a block");
  REFUSED(cuLaunchKernel(empty, 1, 65536, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr), CUDA_ERROR_INVALID_VALUE,
          "grid");
  REFUSED(cuLaunchKernel(empty, 1, 1, 1, 64, 32, 1, 0, nullptr, nullptr, nullptr), CUDA_ERROR_INVALID_VALUE,
          "2048");

  const Shape large{.shared_bytes = 48 * 1024 + 1};
  REFUSED(launch(empty, large), CUDA_ERROR_INVALID_VALUE, "dynamic shared memory");
  const auto limit = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
  REFUSED(cuFuncSetAttribute(empty, limit, 228 * 1024), CUDA_ERROR_INVALID_VALUE, "cannot be");
  OK(cuFuncSetAttribute(empty, limit, 64 * 1024));
  OK(run(empty, large));

  CUfunction bounded = kernel("extern \"C\" __global__ void __launch_bounds__(128) kernel() {}");
  REFUSED(launch(bounded, {.threads = 256}), CUDA_ERROR_INVALID_VALUE, "allows 128");
}

TEST_CASE_FIXTURE(Gpu, "a block is held to the registers that ptxas used, and spills are counted") {
  const std::string body = R"((volatile float* p) {
      float held[100];
      _Pragma("unroll") for (int i = 0; i < 100; ++i) held[i] = p[i];
      _Pragma("unroll") for (int i = 0; i < 100; ++i) p[i] = held[99 - i];
    })";
  const CUdeviceptr memory = allocate(400);
  CUfunction hungry = kernel("KERNEL" + body);
  REFUSED(launch(hungry, {.threads = 1024}, memory), CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES, "registers");
  const uint64_t before = kiln_sim_counters().launches_with_stack;
  OK(run(hungry, {}, memory));
  CHECK(kiln_sim_counters().launches_with_stack == before);
  OK(run(kernel("extern \"C\" __global__ void __launch_bounds__(1024, 1) kernel" + body), {}, memory));
  CHECK(kiln_sim_counters().launches_with_stack == before + 1);
}

TEST_CASE_FIXTURE(Gpu, "a packed parameter buffer must have the kernel's size") {
  CUfunction store = kernel("KERNEL(long long* out, long long value) { *out = value; }");
  std::array<uint64_t, 2> buffer{allocate(8), 42};
  size_t size = sizeof buffer;
  std::array<void*, 5> extra{CU_LAUNCH_PARAM_BUFFER_POINTER, &buffer, CU_LAUNCH_PARAM_BUFFER_SIZE, &size,
                             nullptr};
  OK(cuLaunchKernel(store, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, extra.data()));
  CHECK(download<int64_t>(buffer[0], 1)[0] == 42);
  size = 8;
  REFUSED(cuLaunchKernel(store, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, extra.data()),
          CUDA_ERROR_INVALID_VALUE, "takes 16");
}

TEST_CASE_FIXTURE(Gpu, "a context is current on one thread only") {
  CUresult code = CUDA_SUCCESS;
  std::thread([&] {
    CUdeviceptr address = 0;
    code = cuMemAlloc(&address, 4);
  }).join();
  REFUSED(code, CUDA_ERROR_INVALID_CONTEXT, "no current context");
}

TEST_CASE_FIXTURE(Gpu, "another device's functions, streams and memory are refused") {
  CUfunction first_copy = kernel(copy_source);
  CUstream first_stream = new_stream();
  const CUdeviceptr first_memory = upload(std::vector(32, 1.5F));
  OK(cuCtxSynchronize());
  const Gpu second(1);
  CUfunction copy = kernel(copy_source);
  const CUdeviceptr memory = allocate(128);
  REFUSED(launch(first_copy, {}, memory, memory), CUDA_ERROR_INVALID_HANDLE, "function");
  REFUSED(launch(copy, {.stream = first_stream}, memory, memory), CUDA_ERROR_INVALID_HANDLE, "stream");
  REFUSED(cuEventRecord(new_event(), first_stream), CUDA_ERROR_INVALID_HANDLE, "different contexts");
  SUBCASE("without peer access") {
    REFUSED(run(copy, {}, memory, first_memory), CUDA_ERROR_ILLEGAL_ADDRESS, "device 0");
  }
  SUBCASE("with it") {
    OK(cuCtxEnablePeerAccess(context, 0));
    OK(run(copy, {}, memory, first_memory));
    CHECK(download<float>(memory, 32) == std::vector(32, 1.5F));
  }
}

TEST_CASE_FIXTURE(Gpu, "an image that the device cannot run is refused") {
  CUmodule module = nullptr;
  const auto load_image = [&](const std::string& image) { return cuModuleLoadData(&module, image.c_str()); };
  REFUSED(load_image(compile("KERNEL() {}", 80)), CUDA_ERROR_NO_BINARY_FOR_GPU,
          "sm_80 does not run on sm_90");
  REFUSED(load_image(compile("KERNEL() {}", 90, false)), CUDA_ERROR_INVALID_IMAGE, "KILN_LINEINFO=1");
  REFUSED(load_image("hello"), CUDA_ERROR_INVALID_IMAGE, "neither a cubin nor PTX");
  REFUSED(load_image(ptx_with("dp2a.lo.u32.u32 %r0, %r1, %r2, %r3;")), CUDA_ERROR_INVALID_PTX,
          "'dp2a.lo.u32.u32' in PTX line 6");
  REFUSED(load_image(ptx_with("min.relu.s32 %r0, %r1, %r2;")), CUDA_ERROR_INVALID_PTX,
          "unknown modifier '.relu'");
  REFUSED(run(load(ptx_with("trap;")), {}), CUDA_ERROR_LAUNCH_FAILED, "trapped");
}

TEST_CASE_FIXTURE(Gpu, "fresh memory is poisoned, and the host cannot read it") {
  const CUdeviceptr memory = allocate(16);
  CHECK(std::isnan(download<float>(memory, 4)[3]));
  CHECK(std::isnan(download<double>(memory, 2)[1]));
  constexpr size_t huge = size_t{5} << 30;
  CHECK(std::isnan(download<float>(allocate(huge) + huge - 4, 1)[0]));
  // The operating system reads the pointer on our behalf, and answers with an error instead of a signal.
  std::array<int, 2> ends{};
  REQUIRE(pipe(ends.data()) == 0);
  CHECK(write(ends[1], std::bit_cast<const void*>(memory), 4) == -1);
  for (const int end : ends) close(end);
}

TEST_CASE_FIXTURE(Gpu, "bad allocations, frees and copies are refused") {
  CUdeviceptr memory = 0;
  REFUSED(cuMemAlloc(&memory, 0), CUDA_ERROR_INVALID_VALUE, "0 bytes");
  memory = allocate(8);
  std::array<char, 9> host{};
  REFUSED(cuMemcpyDtoH(host.data(), memory, 9), CUDA_ERROR_INVALID_VALUE, "allocation of 8 bytes");
  REFUSED(cuMemcpyDtoD(memory, memory + 2, 4), CUDA_ERROR_INVALID_VALUE, "overlap");
  REFUSED(cuMemsetD32(memory + 2, 0, 1), CUDA_ERROR_INVALID_VALUE, "misaligned");
  OK(cuMemFree(memory));
  REFUSED(cuMemFree(memory), CUDA_ERROR_INVALID_VALUE, "not the start of a live allocation");
  CUstream stream = new_stream();
  OK(cuStreamDestroy(stream));
  REFUSED(cuStreamSynchronize(stream), CUDA_ERROR_INVALID_HANDLE, "not a live handle");
}

TEST_CASE_FIXTURE(Gpu, "only the start of pinned memory has a device pointer") {
  int* memory = pinned<int>(2);
  CUdeviceptr mapped = 0;
  OK(cuMemHostGetDevicePointer(&mapped, memory, 0));
  REFUSED(cuMemHostGetDevicePointer(&mapped, memory + 1, 0), CUDA_ERROR_INVALID_VALUE,
          "the start of a buffer");
}

TEST_CASE_FIXTURE(Gpu, "memory runs out at the size that was set, and comes back") {
  const size_t former = kiln_sim_set_memory_size(0, 1000);
  const CUdeviceptr first = allocate(600);
  CUdeviceptr second = 0;
  CHECK(cuMemAlloc(&second, 600) == CUDA_ERROR_OUT_OF_MEMORY);
  OK(cuMemFree(first));
  CHECK(cuMemAlloc(&second, 600) == CUDA_SUCCESS);
  kiln_sim_set_memory_size(0, former);
}

TEST_CASE_FIXTURE(Gpu, "a forked child cannot use the driver") {
  const pid_t child = fork();
  if (child == 0) _exit(cuCtxSynchronize());
  int status = 0;
  REQUIRE(waitpid(child, &status, 0) == child);
  CHECK(WEXITSTATUS(status) == CUDA_ERROR_NOT_INITIALIZED);
}

TEST_CASE_FIXTURE(Gpu, "sectors are counted for each request of a warp") {
  CUfunction strided = kernel(
      "KERNEL(float* out, const float* in, int step) { out[threadIdx.x] = in[(int)threadIdx.x * step]; }");
  kiln_sim_count_sectors(true);
  for (const auto& [step, sectors] : {std::pair{0, 1}, {1, 4}, {2, 8}, {8, 32}, {-1, 5}}) {
    const KilnSimCounters before = kiln_sim_counters();
    OK(run(strided, {}, allocate(128), allocate(2048) + 128, step));
    CHECK(kiln_sim_counters().sectors_read - before.sectors_read == sectors);
    CHECK(kiln_sim_counters().sectors_written - before.sectors_written == 4);
  }
  kiln_sim_count_sectors(false);
}

}  // namespace sim::test
