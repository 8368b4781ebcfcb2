// Row operations on a GPU. A group of threads shares a row, and each keeps its first elements in registers; a
// longer row's others are read again in each pass.
#include "rows.h"

constexpr int warp_size = 32;
constexpr int held = cuda_held_elements;

// One thread's part of a row. Its `slot`th element is at position `first + slot * stride`.
struct Share {
  i64 start;
  i64 step;
  // 0 for a thread that has no row.
  i64 length;
  int first;
  int stride;
  Real x[held];
  Real grad[held];
};

// Calls visit(element, offset) for each of the thread's elements.
template <class Visit>
KILN_INLINE void for_each_element(const Context& context, const Share& share, Visit visit) {
  KILN_UNROLL
  for (int slot = 0; slot < held; ++slot) {
    const int position = share.first + slot * share.stride;
    if (position >= share.length) return;
    visit(Element{share.x[slot], share.grad[slot], position}, share.start + position * share.step);
  }
#pragma unroll 2
  for (i64 position = share.first + held * share.stride; position < share.length; position += share.stride) {
    const i64 offset = share.start + position * share.step;
    visit(read_element(context, offset, position), offset);
  }
}

// The value of the thread whose index differs by `bit`. The whole block must call it.
KILN_INLINE Terms exchange(Terms value, int bit) {
  __shared__ Terms posted[block_threads];
  if (bit < warp_size)
    return {__shfl_xor_sync(0xffffffff, value.first, bit), __shfl_xor_sync(0xffffffff, value.second, bit)};
  posted[threadIdx.x] = value;
  __syncthreads();
  value = posted[threadIdx.x ^ bit];
  __syncthreads();
  return value;
}

template <int pass>
KILN_INLINE void run_passes(const Arguments& args, const Share& share, State& state) {
  // A long row's terms are added in two levels, which keeps its sum accurate.
  Terms total = no_terms<pass>();
  Terms block = no_terms<pass>();
  int count = 0;
  for_each_element(args.context, share, [&](const Element& element, i64) {
    block = merge<pass>(block, Operation::terms<pass>(args.context, element, state));
    if (++count % 256 != 0) return;
    total = merge<pass>(total, block);
    block = no_terms<pass>();
  });
  total = merge<pass>(total, block);
#pragma unroll 1
  for (int bit = int(args.spacing); bit < int(args.spacing * args.group); bit *= 2)
    total = merge<pass>(total, exchange(total, bit));
  Operation::conclude<pass>(args.context, state, total, Real(args.length));
  if constexpr (pass + 1 < Operation::passes) run_passes<pass + 1>(args, share, state);
}

extern "C" __global__ void KILN_ENTRY(const __grid_constant__ Arguments args) {
  const int group = int(args.group);
  const int per_block = block_threads / group;
  const int own_row = args.spacing == 1 ? threadIdx.x / group : threadIdx.x % per_block;
  const i64 rows = args.outer * args.inner;
  for (i64 first_row = i64(blockIdx.x) * per_block; first_row < rows;
       first_row += i64(gridDim.x) * per_block) {
    const i64 row = first_row + own_row;
    const i64 outer = has_inner && args.inner != 1 ? row / args.inner : row;
    Share share;
    share.step = has_inner ? args.inner : 1;
    share.start = row + outer * (args.length - 1) * share.step;
    share.length = row < rows ? args.length : 0;
    share.first = threadIdx.x / int(args.spacing) % group;
    share.stride = group;
    KILN_UNROLL
    for (int slot = 0; slot < held; ++slot) {
      const int position = share.first + slot * group;
      const Element element = position < share.length
                                  ? read_element(args.context, share.start + position * share.step, position)
                                  : Element{};
      share.x[slot] = element.x;
      share.grad[slot] = element.grad;
    }

    State state{};
    run_passes<0>(args, share, state);
    if (row < rows && share.first == 0) save_moments(args.context, row, state);
    for_each_element(args.context, share, [&](const Element& element, i64 offset) {
      store(args.context.KILN_OUTPUT, offset, Operation::result(args.context, element, state));
    });
  }
}
