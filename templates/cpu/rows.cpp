// Row operations on the CPU. A long dense row is a task, and its passes find it in the cache. Other rows are
// taken a strip at a time, one in each lane of the vectors.
#include "rows.h"
#include "cpu/libm.h"

KILN_SAME_BITS_1(exp, f64)
KILN_SAME_BITS_1(log, f32)
KILN_SAME_BITS_1(log, f64)

// Enough to hide the latency of an addition.
constexpr int lane_count = 32;
// A lane adds this many terms before its sum moves to a double, which keeps long sums accurate.
constexpr i64 block_steps = 128;
// The output holds a kept term, unless that would round it.
constexpr bool keeps_terms = Operation::scales_terms && sizeof(*Context::KILN_OUTPUT) == sizeof(Real);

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

template <int pass>
KILN_INLINE Terms terms_at(const Context& context, i64 offset, i64 position, const State& state) {
  const Terms terms = Operation::terms<pass>(context, read_element(context, offset, position), state);
  if (keeps_terms && pass + 1 == Operation::passes) store(context.KILN_OUTPUT, offset, terms.first);
  return terms;
}

KILN_INLINE void write_at(const Context& context, i64 offset, i64 position, const State& state) {
  store(context.KILN_OUTPUT, offset,
        keeps_terms ? Real(load(context.KILN_OUTPUT, offset)) * state.scale
                    : Operation::result(context, read_element(context, offset, position), state));
}

// While the last pass computes, memory is idle, so the next row is sent for.
KILN_INLINE void prefetch_lanes(const Context& context, i64 offset) {
  for (int i = 0; i < lane_count; i += 64 / sizeof(*context.KILN_INPUT)) {
    __builtin_prefetch(context.KILN_INPUT + offset + i, 0, 2);
    if (Operation::has_grad) __builtin_prefetch(context.KILN_GRAD + offset + i, 0, 2);
  }
}

template <int pass>
KILN_INLINE void pass_along(const Context& context, i64 start, i64 length, State& state) {
  PairOf<f64> total = no_terms<pass, f64>();
  for (i64 i = 0; i < length;) {
    PairLanes<Real, lane_count> lanes;
    for (int lane = 0; lane < lane_count; ++lane) lanes.set(lane, no_terms<pass>());
    const auto add = [&](i64 lane) KILN_LAMBDA {
      lanes.set(lane,
                merge<pass>(lanes.get(lane), terms_at<pass>(context, start + i + lane, i + lane, state)));
    };
    const i64 end = smaller(length, i + block_steps * lane_count);
    for (; i + lane_count <= end; i += lane_count) {
      if (pass + 1 == Operation::passes) prefetch_lanes(context, start + length + i);
      KILN_INDEPENDENT
      for (int lane = 0; lane < lane_count; ++lane) add(lane);
    }
    KILN_INDEPENDENT
    for (i64 lane = 0; lane < end - i; ++lane) add(lane);
    i = end;
    KILN_UNROLL
    for (int half = lane_count / 2; half > 0; half /= 2) {
      KILN_INDEPENDENT
      for (int lane = 0; lane < half; ++lane)
        lanes.set(lane, merge<pass>(lanes.get(lane), lanes.get(lane + half)));
    }
    total = merge<pass>(total, lanes.get(0));
  }
  Operation::conclude<pass>(context, state, {Real(total.first), Real(total.second)}, Real(length));
  if constexpr (pass + 1 < Operation::passes) pass_along<pass + 1>(context, start, length, state);
}

__attribute__((noinline)) static void run_row(const Context context, i64 row, i64 length) {
  const i64 start = row * length;
  State state{};
  pass_along<0>(context, start, length, state);
  save_moments(context, row, state);
  KILN_INDEPENDENT
  for (i64 i = 0; i < length; ++i) write_at(context, start + i, i, state);
}

// `count` rows, which are next to each other (`is_adjacent`, with elements `step` apart) or follow one
// another.
template <bool is_adjacent>
struct Strip {
  i64 start;
  i64 count;
  i64 length;
  i64 step;

  KILN_INLINE i64 offset(i64 lane, i64 position) const {
    return is_adjacent ? start + position * step + lane : start + lane * length + position;
  }
};

struct StateLanes {
  PairLanes<Real, cpu_strip_rows> moments;
  PairLanes<Real, cpu_strip_rows> sums;
  alignas(64) Real rests[cpu_strip_rows];

  KILN_INLINE State get(i64 lane) const {
    return {moments.first[lane], moments.second[lane], sums.get(lane), rests[lane]};
  }
  KILN_INLINE void set(i64 lane, const State& state) {
    moments.set(lane, {state.shift, state.scale});
    sums.set(lane, state.sums);
    rests[lane] = state.rest;
  }
};

template <int pass, bool is_adjacent>
KILN_INLINE void pass_across(const Context& context, const Strip<is_adjacent>& strip, StateLanes& states) {
  PairLanes<f64, cpu_strip_rows> totals;
  PairLanes<Real, cpu_strip_rows> block;
  for (i64 lane = 0; lane < strip.count; ++lane) totals.set(lane, no_terms<pass, f64>());
  for (i64 i = 0; i < strip.length;) {
    for (i64 lane = 0; lane < strip.count; ++lane) block.set(lane, no_terms<pass>());
    for (const i64 end = smaller(strip.length, i + block_steps); i < end; ++i) {
      KILN_INDEPENDENT
      for (i64 lane = 0; lane < strip.count; ++lane)
        block.set(lane, merge<pass>(block.get(lane),
                                    terms_at<pass>(context, strip.offset(lane, i), i, states.get(lane))));
    }
    for (i64 lane = 0; lane < strip.count; ++lane)
      totals.set(lane, merge<pass>(totals.get(lane), block.get(lane)));
  }
  for (i64 lane = 0; lane < strip.count; ++lane) {
    State state = states.get(lane);
    Operation::conclude<pass>(context, state, {Real(totals.first[lane]), Real(totals.second[lane])},
                              Real(strip.length));
    states.set(lane, state);
  }
  if constexpr (pass + 1 < Operation::passes) pass_across<pass + 1>(context, strip, states);
}

template <bool is_adjacent>
__attribute__((noinline)) static void run_strip(const Context context, i64 first_row,
                                                const Strip<is_adjacent> strip) {
  StateLanes states;
  for (i64 lane = 0; lane < strip.count; ++lane) states.set(lane, {});
  pass_across<0>(context, strip, states);
  for (i64 lane = 0; lane < strip.count; ++lane) save_moments(context, first_row + lane, states.get(lane));
  for (i64 i = 0; i < strip.length; ++i) {
    KILN_INDEPENDENT
    for (i64 lane = 0; lane < strip.count; ++lane)
      write_at(context, strip.offset(lane, i), i, states.get(lane));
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
        run_strip<true>(
            args.context, outer * inner + first,
            {outer * length * inner + first, smaller(cpu_strip_rows, inner - first), length, inner});
      }
    }
  } else if (length < lane_count) {
    for (i64 row = begin; row < end; row += cpu_strip_rows)
      run_strip<false>(args.context, row, {row * length, smaller(cpu_strip_rows, end - row), length, 1});
  } else {
    for (i64 row = begin; row < end; ++row) run_row(args.context, row, length);
  }
}
