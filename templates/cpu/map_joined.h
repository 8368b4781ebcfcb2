// Short runs, joined into long ones. An operand whose runs do not follow each other in memory goes through a
// dense buffer, which is filled only once if the operand is broadcast, as a bias is.
#include "cpu/map_tails.h"

constexpr i64 joined_length = 512;

#define X(name, Type, access) &&!__is_same(Type, Counter)
constexpr bool can_join = is_specialised && table_count == 0 && element_cost > 0 KILN_INPUTS(X);
#undef X

template <class Type>
__attribute__((noinline)) void copy_sheet(Type* to, i64 to_across, i64 to_down, const Type* from,
                                          i64 from_across, i64 from_down, i64 length, i64 rows) {
  for (i64 column = 0; column < length; ++column, to += to_across, from += from_across) {
#pragma GCC unroll 4
    for (i64 row = 0; row < rows; ++row) to[row * to_down] = from[row * from_down];
  }
}

template <class Type>
struct Joined {
  i64 across;
  i64 down;
  // What the buffer holds.
  i64 held_offset = 0;
  i64 held_length = 0;
  i64 held_rows = 0;
  alignas(64) Type buffer[joined_length];

  KILN_INLINE Joined(i64 across, i64 down) : across(across), down(down) {}

  KILN_INLINE bool is_dense(i64 length) const { return across == 1 && down == length; }

  KILN_INLINE Pointer<Type> source(Type* data, i64 offset, i64 length, i64 rows) {
    if (is_dense(length)) return data + offset;
    if (offset != held_offset || length != held_length || rows > held_rows) {
      copy_sheet(buffer, 1, length, data + offset, across, down, length, rows);
      held_offset = offset;
      held_length = length;
      held_rows = rows;
    }
    return buffer;
  }
  KILN_INLINE Type* target(Type* data, i64 offset, i64 length) {
    return is_dense(length) ? data + offset : buffer;
  }
  KILN_INLINE void deliver(Type* data, i64 offset, i64 length, i64 rows) const {
    if (!is_dense(length)) copy_sheet(data + offset, across, down, buffer, 1, length, length, rows);
  }
};

// Compares rough counts of the cycles that one run wastes in each way.
KILN_INLINE bool gains_by_joining(const Axis* axes, i64 rank, i64 elements) {
  const i64 length = axes[0].size;
  if (rank < 2 || length > joined_length / 4 || elements < 8 * joined_length) return false;
  const i64 sheet = length * axes[1].size;
  if (sheet < 2 * loop_step) return false;
  const auto is_copied = [&](i64 across, i64 down, i64 beyond) KILN_LAMBDA {
    const bool repeats_across_sheets = rank > 2 && beyond == 0 && axes[2].size >= 8;
    const bool repeats = down == 0 ? sheet >= 8 * joined_length || repeats_across_sheets
                                   : sheet <= joined_length && repeats_across_sheets;
    return !repeats && (across != 1 || down != length);
  };
#define X(name, Type, access) \
  +is_copied(axes[0].strides.name, axes[1].strides.name, axes[rank > 2 ? 2 : 0].strides.name)
  const i64 copied = 0 KILN_OPERANDS(X);
#undef X
  const i64 tail = length % loop_step;
  const i64 steps_alone = overlaps_tails && length > loop_step ? smaller<i64>(tail, 1) : tail;
  return copied * length < (length < 64 ? 6 : 0) + steps_alone * (element_cost + 1);
}

// A template, so that kernels which cannot join do not compile it.
template <class Given>
KILN_INLINE void map_joined(const Given& args, i64 begin, i64 end, u32& fault) {
  const auto operands = args.pointers;
  const Strides down = args.axes[1].strides;
#define X(name, Type, access) Joined<Type> name(args.axes[0].strides.name, down.name);
  KILN_OPERANDS(X)
#undef X
  // Whole steps of the loop, where they fit.
  const i64 fitting = joined_length / args.axes[0].size;
  const i64 most_rows =
      args.axes[1].size <= fitting || fitting < loop_step ? fitting : fitting / loop_step * loop_step;
  for_each_sheet(args.axes, args.rank, {}, begin, end, [&](Offsets at, i64 length, i64 left) KILN_LAMBDA {
    for (; left > 0; left -= most_rows, at = advance(at, down, most_rows)) {
      const i64 rows = smaller(left, most_rows);
      Pointers pointers;
#define X(name, Type, access) pointers.name = name.source(operands.name, at.name, length, rows);
      KILN_INPUTS(X)
#undef X
#define X(name, Type, access) pointers.name = name.target(operands.name, at.name, length);
      KILN_OUTPUTS(X)
#undef X
      map_run<true>(args.context, pointers, {}, {}, length * rows, fault);
#define X(name, Type, access) name.deliver(operands.name, at.name, length, rows);
      KILN_OUTPUTS(X)
#undef X
    }
  });
}
