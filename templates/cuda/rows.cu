// Row operations on a GPU. A group of threads holds a row in registers and reads it once, unless it is long.
#include "cuda/row_shares.cuh"

KILN_INLINE Real fused(Real a, Real b, Real c) { return fma(a, b, c); }
KILN_INLINE Real magnitude(Real x) { return fabs(x); }
KILN_INLINE Real decay(Real x) { return exp(x); }

#include "cuda/row_groups.cuh"
#include "rows.h"
#ifdef KILN_POINTERS
#include "cuda/row_prologue.cuh"
#endif

// These use all of the above.
#include "cuda/row_chunks.cuh"
#include "cuda/row_sweeps.cuh"

template <int pass, class Op = Operation>
KILN_INLINE void run_passes(const Arguments& args, const Row& row, Chunk<true>& chunk, State& state) {
  if constexpr (pass < Op::passes) {
    const Terms totals = merge_group<pass>(row.group, chunk.totals<pass>(args.context, row, state));
    Op::template conclude<pass>(args.context, state, totals, Real(args.length));
    run_passes<pass + 1>(args, row, chunk, state);
  }
}

KILN_INLINE void run_row(const Arguments& args, const Row& row) {
  State state = row.exists ? Operation::start(args, row.index) : State{};
  if (args.length <= row.group.size * cuda_held_packs * pack) {
    Chunk<true> chunk(args, row, 0, true);
    run_passes<0>(args, row, chunk, state);
    if (Operation::writes_rows) chunk.write(args, row, state);
  } else {
    if (!run_sweeps<0>(args, row, state)) return;
    if (Operation::writes_rows)
      for_each_chunk(args, row, false, [&](const Chunk<false>& chunk) { chunk.write(args, row, state); });
  }
  if (row.exists && row.group.member == 0 && blockIdx.y == 0)
    Operation::finish(args, row.index, row.start, step_of(args), state);
}

KILN_INLINE bool are_tables_aligned(const Context& context) {
  return is_aligned(context.KILN_INPUT) && (!Operation::writes_rows || is_aligned(context.KILN_OUTPUT)) &&
         (!Operation::has_grad || is_aligned(context.KILN_GRAD)) &&
         (!has_weight || is_aligned(context.KILN_WEIGHT)) && (!has_bias || is_aligned(context.KILN_BIAS)) &&
         (Operation::parameter_sums == 0 || is_aligned(context.KILN_MOMENTS));
}

// A block this large leaves each thread 64 registers.
extern "C" __global__ void __launch_bounds__(cuda_max_group, 1)
    KILN_KERNEL(const __grid_constant__ Arguments args) {
  const Group group = own_group(args);
  const i64 rows = args.outer * step_of(args);
#pragma unroll 1
  for (i64 index = i64(blockIdx.x) * group.rows + group.row; index - group.row < rows;
       index += i64(gridDim.x) * group.rows) {
    const i64 outer = step_of(args) != 1 ? index / args.inner : index;
    run_row(args, {group, index, index + outer * (args.length - 1) * step_of(args), index < rows,
                   args.is_packed && are_tables_aligned(args.context)});
    // Only a block that adds up gradients takes further rows.
    if (Operation::parameter_sums == 0) return;
  }
  if (!args.has_shared_sums) return;

  __syncthreads();
  const int groups = int(smaller<i64>(group.rows, rows - i64(opaque(blockIdx.x)) * group.rows));
#pragma unroll 1
  for (int i = group.row * group.size + group.member; i < Operation::parameter_sums * int(args.length);
       i += group.rows * group.size) {
    Real sum = 0;
#pragma unroll 1
    for (int other = 0; other < groups; ++other) sum += shared_sums(args, other)[i];
    block_sums(args)[i] = sum;
  }
}
