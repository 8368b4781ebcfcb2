// Any layout, as runs along the fastest axis. A task is an element.
#include "cpu/loops.h"
#include "cpu/map_joined.h"

struct Arguments {
  Context context;
  Pointers pointers;
  i64 rank;
  Axis axes[max_axes];
};

#define X(name, Type, access) || access == strided
constexpr bool has_strided_input = false KILN_INPUTS(X);
constexpr bool has_strided_output = false KILN_OUTPUTS(X);
#undef X

// A copy or a fill is all overhead, and so small that it can have a loop for each common case.
constexpr bool only_moves = is_specialised && element_cost == 0;

// These are known to the compiler unless they are 0.
template <i64 known_length, i64 input_stride>
KILN_INLINE void map_sheet(const Arguments& args, Offsets at, i64 length, i64 rows, u32& fault) {
  const Context context = args.context;
  const Pointers pointers = args.pointers;
  const Strides down = row_strides(args.axes, args.rank);
  Strides across = args.axes[0].strides;
#define X(name, Type, access) across.name = input_stride != 0 ? input_stride : across.name;
  KILN_INPUTS(X)
#undef X
  for (; rows > 0; --rows, at = advance(at, down, 1))
    map_with_tail(context, pointers, across, at, known_length != 0 ? known_length : length, fault);
}

// The stride that the strided inputs share, or 0.
KILN_INLINE i64 shared_stride(const Strides& strides) {
  i64 shared = 0;
#define X(name, Type, access) shared = access == strided ? strides.name : shared;
  KILN_INPUTS(X)
#undef X
#define X(name, Type, access) &&(access != strided || strides.name == shared)
  return true KILN_INPUTS(X) ? shared : 0;
#undef X
}

template <class Given>
KILN_INLINE void map_runs(const Given& args, i64 begin, i64 end, u32& fault) {
  if constexpr (can_join) {
    if (gains_by_joining(args.axes, args.rank, end - begin)) return map_joined(args, begin, end, fault);
  }
  for_each_sheet(args.axes, args.rank, {}, begin, end,
                 [&](const Offsets& at, i64 length, i64 rows) KILN_LAMBDA {
                   if constexpr (only_moves) {
                     if (length == 2) return map_sheet<2, 0>(args, at, length, rows, fault);
                     if (length == 3) return map_sheet<3, 0>(args, at, length, rows, fault);
                     if (length == 4) return map_sheet<4, 0>(args, at, length, rows, fault);
                   }
                   if constexpr (only_moves && has_strided_input && !has_strided_output) {
                     const i64 stride = shared_stride(args.axes[0].strides);
                     if (stride == -1) return map_sheet<0, -1>(args, at, length, rows, fault);
                     if (stride == 2) return map_sheet<0, 2>(args, at, length, rows, fault);
                     if (stride == 3) return map_sheet<0, 3>(args, at, length, rows, fault);
                   }
                   map_sheet<0, 0>(args, at, length, rows, fault);
                 });
}

KILN_ENTRY(const Arguments& args, i64 begin, i64 end) {
  u32 fault = 0;
  map_runs(args, begin, end, fault);
  report(args.context, fault);
}
