// What the CPU's reductions share.
#include "cpu/loops.h"
#include "reduction.h"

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
