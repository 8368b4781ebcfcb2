// What the CPU's reductions share.
#include "cpu/halves.h"
#include "cpu/loops.h"
#include "reduction.h"

// g++ must not unroll a short loop before it vectorises it, and should unroll what that leaves.
#ifdef __clang__
#define KILN_LANE_LOOP KILN_INDEPENDENT
#else
#define KILN_LANE_LOOP KILN_INDEPENDENT _Pragma("GCC unroll 4")
#endif

// Compilers do not vectorise loads of bool.
template <class T>
struct LaneType {
  using Type = T;
};
template <>
struct LaneType<bool> {
  using Type = u8;
};

// Accumulators side by side, one array for each field, so that a loop over them vectorises.
template <int width>
struct Lanes {
#define X(name, Field) alignas(64) LaneType<Field>::Type name[width];
  KILN_ACCUMULATOR(X)
#undef X

  KILN_INLINE Accumulator get(i64 lane) const {
#define X(name, Type) Type(name[lane]),
    return {KILN_ACCUMULATOR(X)};
#undef X
  }

  KILN_INLINE void set(i64 lane, const Accumulator& value) {
#define X(name, Type) name[lane] = value.name;
    KILN_ACCUMULATOR(X)
#undef X
  }

  KILN_INLINE void add(i64 lane, const Accumulator& value) { set(lane, combine(get(lane), value)); }

  KILN_INLINE void clear(i64 count) {
    KILN_LANE_LOOP
    for (i64 lane = 0; lane < count; ++lane) set(lane, identity());
  }

  // Gives each of the first lanes one element of a run.
  KILN_INLINE void add_elements(const Context& context, const Pointers& pointers, const Strides& strides,
                                const Offsets& first, i64 count, u32& fault) {
#define X(name, Type, access)                   \
  HalfBlock<Type, access == dense, width> name; \
  name.fetch(pointers.name, first.name, count);
    KILN_INPUTS(X)
#undef X
    KILN_LANE_LOOP
    for (i64 lane = 0; lane < count; ++lane) {
      const Offsets at = along_run(first, strides, lane);
#define X(name, Type, access) name.get(pointers.name, at.name, lane),
      add(lane, map({KILN_INPUTS(X)}, context, fault));
#undef X
    }
  }
};

// Where one of `splits` nearly equal parts of the reduced space starts.
KILN_INLINE i64 split_start(const Arguments& args, i64 split) {
  if (args.splits == 1) return split * args.count;
  return split * (args.count / args.splits) + smaller(split, args.count % args.splits);
}

static Accumulator combine_pairwise(const Accumulator* partials, i64 stride, i64 count) {
  if (count == 1) return *partials;
  const i64 half = count / 2;
  return combine(combine_pairwise(partials, stride, half),
                 combine_pairwise(partials + half * stride, stride, count - half));
}

// Pass 2. A task is an output.
KILN_INLINE void combine_partials(const Arguments& args, i64 begin, i64 end, u32& fault) {
  for (i64 output = begin; output < end; ++output) {
    const Offsets at = locate(args.axes + args.reduced_rank, args.kept_rank, {}, output);
    write_result(args, at, combine_pairwise(args.partials + output, args.outputs, args.splits), fault);
  }
}
