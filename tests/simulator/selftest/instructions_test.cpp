// Single instructions against values worked out from the PTX manual, and whole kernels against the host.

#include "simulator/selftest/harness.h"

namespace sim::test {
namespace {

struct Example {
  const char* code;  ///< leaves its result in h, r or d, which have 16, 32 and 64 bits
  uint64_t expected;
};

const std::vector<Example> examples{
    {"add.sat.s32 r, 2147483647, 5;", 0x7FFFFFFF},
    {"mul.hi.s32 r, -2, 3;", 0xFFFFFFFF},
    {"mul.hi.u64 d, -1, 16;", 15},
    {"mul.wide.s16 r, -300, 300;", 0xFFFEA070},
    {"mad.wide.u32 d, 0xFFFFFFFF, 2, 3;", 0x200000001},
    {"dp4a.s32.u32 r, 0x020000FF, 0x030000FE, 1000;", 1000 + 2 * 3 - 254},
    {"mul.lo.s16 h, 300, 300;", 0x5F90},
    {"div.s32 r, -7, 2;", 0xFFFFFFFD},
    {"div.s32 r, -2147483648, -1;", 0x80000000},
    {"rem.s64 d, -7, 2;", ~uint64_t{0}},
    {"min.s16 h, -1, 1;", 0xFFFF},
    {"max.u16 h, -1, 1;", 0xFFFF},
    {"abs.s16 h, -5;", 5},
    {"add.cc.u32 t, -1, 1; addc.u32 r, 5, 0;", 6},
    {"sub.cc.u32 t, 0, 1; subc.u32 r, 5, 0;", 4},
    {"shl.b32 r, 1, 32;", 0},
    {"shr.s32 r, -8, 40;", 0xFFFFFFFF},
    {"shr.s16 h, 0x8000, 4;", 0xF800},
    {"shr.u16 h, 0x8000, 4;", 0x0800},
    {"shf.l.wrap.b32 r, 0x80000000, 1, 33;", 3},
    {"shf.r.clamp.b32 r, 1, 7, 40;", 7},
    {"bfe.s32 r, 0xF00, 8, 4;", 0xFFFFFFFF},
    {"bfe.u64 d, 0xAB00000000, 32, 4;", 0xB},
    {"bfi.b32 r, 0xFF, 0x1001, 4, 4;", 0x10F1},
    {"bfind.u32 r, 0x100;", 8},
    {"bfind.shiftamt.s32 r, -256;", 24},
    {"prmt.b32 r, 0x83020100, 0x07060504, 0x7B14;", 0x07FF0104},
    {"lop3.b32 r, 0xF0, 0xCC, 0xAA, 0x96;", 0x96},
    {"clz.b64 r, 1;", 63},
    {"popc.b64 r, -2;", 63},
    {"brev.b32 r, 6;", 0x60000000},
    {"slct.u32.s32 r, 1, 2, -1;", 2},
    {"set.lt.f32.s32 r, -1, 0;", 0x3F800000},
    {"setp.lt.u32 p|q, -1, 0; selp.u32 r, 1, 2, q;", 1},
    {"setp.eq.u32 q, 0, 0; setp.hi.and.u32 p, 2, 1, !q; @p mov.u32 r, 1; @!p mov.u32 r, 2;", 2},
    {"setp.ne.f32 p, 0f7FC00000, 0f00000000; selp.u32 r, 1, 2, p;", 2},
    {"testp.subnormal.f32 p, 0f00000001; selp.u32 r, 1, 2, p;", 1},
    {"max.f32 r, 0f7FC00000, 0f3F800000;", 0x3F800000},
    {"max.NaN.f32 r, 0f7FC00000, 0f3F800000;", 0x7FFFFFFF},
    {"min.f32 r, 0f00000000, 0f80000000;", 0x80000000},
    {"mul.f32 r, 0f7F800000, 0f00000000;", 0x7FFFFFFF},
    {"add.ftz.f32 r, 0f00000001, 0f00000001;", 0},
    {"add.rp.f32 r, 0f3F800000, 0f00800000;", 0x3F800001},
    {"fma.rm.f32 r, 0f3F800000, 0f3F800000, 0f80800000;", 0x3F7FFFFF},
    {"add.sat.f32 r, 0f3F800000, 0f3F800000;", 0x3F800000},
    {"rcp.approx.ftz.f64 d, 0d4008000000000001;", 0x3FD5555500000000},
    {"cvt.s64.s8 d, 0x80;", 0xFFFFFFFFFFFFFF80},
    {"cvt.u64.s32 d, -1;", ~uint64_t{0}},
    {"cvt.sat.u8.s32 r, -3;", 0},
    {"cvt.sat.s8.u32 r, 300;", 127},
    {"cvt.rni.s32.f32 r, 0f40200000;", 2},
    {"cvt.rmi.s32.f32 r, 0fBF000000;", 0xFFFFFFFF},
    {"cvt.rzi.s32.f32 r, 0f7F800000;", 0x7FFFFFFF},
    {"cvt.rzi.s32.f32 r, 0f7FC00000;", 0},
    {"cvt.rzi.u64.f64 d, 0dBFF0000000000000;", 0},
    {"cvt.rn.f32.u32 r, 0xFFFFFFFF;", 0x4F800000},
    {"cvt.rz.f32.u32 r, 0xFFFFFFFF;", 0x4F7FFFFF},
    {"cvt.rn.f16.f32 h, 0f3F801000;", 0x3C00},
    {"cvt.rn.f16.f32 h, 0f3F803000;", 0x3C02},
    {"cvt.rn.f16.f32 h, 0f477FF000;", 0x7C00},
    {"cvt.rz.f16.f32 h, 0f7F7FFFFF;", 0x7BFF},
    {"cvt.rn.f16.f32 h, 0fB3400000;", 0x8001},
    {"cvt.rn.f16.f64 h, 0d3FF0020000000001;", 0x3C01},
    {"cvt.rn.bf16.f32 h, 0f3F818000;", 0x3F82},
    {"cvt.rn.bf16.f32 h, 0f00010000;", 0x0001},
    {"cvt.rn.bf16.f32 h, 0f7FFFFFFF;", 0x7FFF},
    {"cvt.rn.f16x2.f32 r, 0f3F800000, 0f40000000;", 0x3C004000},
    {"cvt.f32.f16 r, 0x8001;", 0xB3800000},
    {"cvt.f32.f16 r, 0xFC00;", 0xFF800000},
    {"cvt.f32.bf16 r, 0x4049;", 0x40490000},
    {"mov.b64 d, {1, 2, 3, 4};", 0x0004000300020001},
    {"mov.b64 {_, r}, 0x500000006;", 5},
    {"st.local.u8 [cell], 0x80; ld.local.s8 d, [cell];", 0xFFFFFFFFFFFFFF80},
    {"st.local.v2.u16 [cell], {1, 2}; cvta.local.u64 d, cell; ld.u32 d, [d];", 0x00020001},
    {"T: .branchtargets A, B; brx.idx 1, T; A: add.u32 r, r, 1; B: add.u32 r, r, 2;", 2},
};

}  // namespace

TEST_CASE_FIXTURE(Gpu, "instructions give the results that the PTX manual defines") {
  const CUdeviceptr out = allocate(8);
  for (const Example& example : examples) {
    INFO(std::string(example.code));
    CUfunction function = load(std::string(R"(.version 8.0 .target sm_80 .address_size 64
      .entry kernel(.param .u64 out) {
        .reg .b16 h; .reg .b32 r, t; .reg .b64 d, wide; .reg .pred p, q; .local .b64 cell;
        mov.b16 h, 0; mov.b32 r, 0; mov.b64 d, 0;)") +
                               example.code + R"(
        cvt.u64.u16 wide, h; or.b64 d, d, wide; cvt.u64.u32 wide, r; or.b64 d, d, wide;
        ld.param.u64 wide, [out]; st.global.u64 [wide], d; ret;
      })");
    OK(run(function, {.threads = 1}, out));
    CHECK(download<uint64_t>(out, 1)[0] == example.expected);
  }
}

TEST_CASE_FIXTURE(Gpu, "lanes that diverge in loops and calls meet again at shuffles and barriers") {
  CUfunction function = kernel(R"(
    __device__ __noinline__ int collatz_steps(int n) {
      int steps = 0;
      for (; n != 1; ++steps) n = n % 2 ? 3 * n + 1 : n / 2;
      return steps;
    }
    __constant__ int weights[2] = {1, 2};
    __device__ int bias = 3;
    __device__ int* bias_pointer = &bias;
    KERNEL(int* total, double* real_total) {
      __shared__ int warps[4];
      extern __shared__ int dynamic[];
      dynamic[threadIdx.x] = collatz_steps(blockIdx.x * 128 + threadIdx.x + 1) * weights[threadIdx.x % 2];
      __syncthreads();
      int sum = dynamic[127 - threadIdx.x] + *bias_pointer;
      for (int distance = 16; distance > 0; distance /= 2) sum += __shfl_down_sync(~0u, sum, distance);
      if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = sum;
      __syncthreads();
      if (threadIdx.x < 4) atomicAdd(total, warps[threadIdx.x]);
      atomicAdd(real_total, 0.5);
    })");
  int expected = 0;
  for (int start = 1; start <= 384; ++start) {
    for (int n = start; n != 1; n = n % 2 != 0 ? 3 * n + 1 : n / 2) expected += start % 2 != 0 ? 1 : 2;
  }
  const CUdeviceptr total = upload(std::vector{0});
  const CUdeviceptr real_total = upload(std::vector{0.0});
  OK(run(function, {3, 128, 512}, total, real_total));
  CHECK(download<int>(total, 1)[0] == expected + 3 * 384);
  CHECK(download<double>(real_total, 1)[0] == 192);
}

TEST_CASE_FIXTURE(Gpu, "shuffles, votes and atomics give what CUDA defines") {
  CUfunction function = kernel(R"(
    KERNEL(int* out, int* cells) {
      const int lane = threadIdx.x;
      int* row = out + 12 * lane;
      row[0] = __shfl_up_sync(~0u, lane, 2, 8);
      row[1] = __shfl_down_sync(~0u, lane, 3, 16);
      row[2] = __shfl_xor_sync(~0u, lane, 5);
      row[3] = __shfl_sync(~0u, lane, 9, 8);
      row[4] = __ballot_sync(~0u, lane % 4 == 0);
      row[5] = __all_sync(~0u, lane < 31) + 2 * __any_sync(~0u, lane == 31);
      row[6] = __syncthreads_count(lane < 5) + 8 * __syncthreads_and(lane < 32);
      row[7] = __reduce_min_sync(~0u, 3 - lane);
      row[8] = __match_any_sync(~0u, lane / 8);
      row[9] = lane < 16 ? __shfl_xor_sync(0xFFFF, lane, 1) : __activemask();
      row[10] = __reduce_add_sync(lane < 8 ? 0xFF : 0xFFFFFF00, 1);
      row[11] = atomicCAS(cells, 0, 1);
      atomicMin(cells + 1, -lane);
      atomicOr(cells + 2, 1 << lane);
      atomicInc((unsigned*)cells + 3, 9);
      atomicCAS((unsigned short*)(cells + 4) + 1, (unsigned short)0, (unsigned short)7);
    })");
  const CUdeviceptr out = allocate(sizeof(int) * 32 * 12);
  const CUdeviceptr cells = upload(std::vector(5, 0));
  OK(run(function, {}, out, cells));
  int winners = 0;
  for (int lane = 0; lane < 32; ++lane) {
    std::vector<int> row = download<int>(out + sizeof(int) * 12 * static_cast<size_t>(lane), 12);
    winners += row.back() == 0 ? 1 : 0;
    row.pop_back();
    CHECK(row == std::vector{lane % 8 < 2 ? lane : lane - 2, lane % 16 > 12 ? lane : lane + 3, lane ^ 5,
                             lane / 8 * 8 + 1, 0x11111111, 2, 13, -28, 0xFF << lane / 8 * 8,
                             lane < 16 ? lane ^ 1 : -65536, lane < 8 ? 8 : 24});
  }
  CHECK(winners == 1);
  CHECK(download<int>(cells, 5) == std::vector{1, -31, -1, 2, 7 << 16});
}

}  // namespace sim::test
