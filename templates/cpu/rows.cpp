// Row operations on the CPU. A task is some rows that follow one another, or a strip of rows that are not
// dense.
#include "cpu/row_vectors.h"

// The formulas use the vectors.
#include "rows.h"

using Stored = KILN_ROW_ELEMENT;

// A lane adds this many terms before its sum moves to a double, which keeps long sums accurate.
constexpr i64 block_steps = 128;

// Pairs side by side, one array for each half, so that a loop over them vectorises.
template <class T, int width>
struct PairLanes {
  alignas(64) T first[width];
  alignas(64) T second[width];

  KILN_INLINE PairOf<T> get(i64 lane) const { return {first[lane], second[lane]}; }
  KILN_INLINE void set(i64 lane, PairOf<T> value) {
    first[lane] = value.first;
    second[lane] = value.second;
  }
};

template <int width>
struct StateLanes {
  PairLanes<Real, width> moments;
  PairLanes<Real, width> sums;
  alignas(64) Real rests[width];

  KILN_INLINE State get(i64 lane) const {
    return {moments.first[lane], moments.second[lane], sums.get(lane), rests[lane]};
  }
  KILN_INLINE void set(i64 lane, const State& state) {
    moments.set(lane, {state.shift, state.scale});
    sums.set(lane, state.sums);
    rests[lane] = state.rest;
  }
};

// Corrects the one element of cross entropy's gradient that differs, once its row is written.
KILN_INLINE void write_target(const Arguments& args, i64 row, i64 start, i64 step, const State& state) {
  if (!Operation::has_targets) return;
  const i64 target = target_of(args, row);
  if (target < 0) return;
  const i64 offset = start + target * step;
  const Element<Real> e{load(args.context.KILN_INPUT, offset)};
  store(args.context.KILN_OUTPUT, offset, Operation::result(e, state) - state.scale);
}

#include "cpu/row_lines.h"
#include "cpu/row_strips.h"
#ifdef KILN_POINTERS
#include "cpu/row_prologue.h"
#endif

KILN_INLINE void run_dense(const Arguments& args, i64 begin, i64 end, Real* sums) {
  const i64 length = args.length;
  const i64 batch = length < lanes ? cpu_strip_rows : batch_rows(length);
  for (i64 row = begin; row < end; row += batch) {
    const i64 rows = smaller(batch, end - row);
    Stored* input = args.context.KILN_INPUT + row * length;
#ifdef KILN_POINTERS
    static_assert(cpu_buffer_elements >= cpu_strip_rows * lanes);
    alignas(64) Stored buffer[cpu_buffer_elements];
    if (length <= cpu_buffer_elements) input = buffer;
    run_prologue(args, row, rows, input);
#endif
    if (length < lanes) {
      run_strip<false>(args, row, {input, row * length, rows, length, 1}, sums);
    } else {
      run_lines(args, input, row, rows, sums);
    }
  }
}

KILN_ENTRY(const Arguments& args, i64 begin, i64 end) {
  const i64 length = args.length;
  const i64 inner = args.inner;
  if (inner != 1) {
    if constexpr (has_inner) {
      const i64 strips = (inner + cpu_strip_rows - 1) / cpu_strip_rows;
      for (i64 task = begin; task < end; ++task) {
        const i64 outer = task / strips;
        const i64 first = task % strips * cpu_strip_rows;
        const i64 start = outer * length * inner + first;
        const i64 count = smaller(cpu_strip_rows, inner - first);
        run_strip<true>(args, outer * inner + first,
                        {args.context.KILN_INPUT + start, start, count, length, inner}, nullptr);
      }
    }
  } else if (Operation::parameter_sums == 0) {
    run_dense(args, begin * args.task_rows, smaller(end * args.task_rows, args.outer), nullptr);
  } else {
    // Each task has sums of its own, so that they do not depend on the number of threads.
    const i64 size = Operation::parameter_sums * length;
    for (i64 task = begin; task < end; ++task) {
      Real* const sums = reinterpret_cast<Real*>(args.context.KILN_MOMENTS) + task * size;
      for (i64 i = 0; i < size; ++i) sums[i] = 0;
      run_dense(args, task * args.task_rows, smaller((task + 1) * args.task_rows, args.outer), sums);
    }
  }
}
