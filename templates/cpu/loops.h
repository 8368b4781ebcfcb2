// Walking an iteration space on the CPU.

// The general variant has none. It goes without the quicker loops, which would only lengthen its compilation.
#define X(name, Type, access) || access != strided
constexpr bool is_specialised = false KILN_OPERANDS(X);
#undef X

KILN_INLINE Offsets locate(const Axis* axes, i64 rank, Offsets at, i64 index) {
  KILN_NOT_UNROLLED
  for (i64 d = 0; d + 1 < rank && index != 0; ++d) {
    at = advance(at, axes[d].strides, index % axes[d].size);
    index /= axes[d].size;
  }
  return rank == 0 ? at : advance(at, axes[rank - 1].strides, index);
}

// From one of a sheet's runs to the next. With one axis, a sheet has one run.
KILN_INLINE const Strides& row_strides(const Axis* axes, i64 rank) { return axes[rank > 1 ? 1 : 0].strides; }

// Calls visit(offsets, length, rows) for each piece of [begin, end) that is a rectangle of the first two
// axes.
template <class Visit>
KILN_INLINE void for_each_sheet(const Axis* axes, i64 rank, Offsets at, i64 begin, i64 end, Visit visit) {
  if (begin >= end) return;
  i64 position[max_axes];
  i64 rest = begin;
  KILN_NOT_UNROLLED
  for (i64 d = 0; d + 1 < rank; ++d) {
    const i64 beyond = rest < axes[d].size ? 0 : rest / axes[d].size;
    position[d] = rest - beyond * axes[d].size;
    at = advance(at, axes[d].strides, position[d]);
    rest = beyond;
  }
  position[rank - 1] = rest;
  at = advance(at, axes[rank - 1].strides, rest);
  const i64 size = axes[0].size;
  i64 skipped = position[0];
  for (i64 left = end - begin; left > 0;) {
    const i64 length = smaller(left, size - skipped);
    i64 rows = 1;
    if (skipped == 0 && left > size) {
      rows = axes[1].size - position[1];
      if (rows * size > left) rows = left / size;
    }
    visit(at, length, rows);
    left -= length * rows;
    if (left == 0) break;
    at = advance(advance(at, axes[0].strides, -skipped), axes[1].strides, rows - 1);
    skipped = 0;
    position[1] += rows - 1;
    i64 d = 1;
    KILN_NOT_UNROLLED
    for (; ++position[d] == axes[d].size; ++d) {
      position[d] = 0;
      at = advance(at, axes[d].strides, 1 - axes[d].size);
    }
    at = advance(at, axes[d].strides, 1);
  }
}

// Calls visit(offsets, length) for each piece of [begin, end) that lies along the first axis.
template <class Visit>
KILN_INLINE void for_each_run(const Axis* axes, i64 rank, Offsets at, i64 begin, i64 end, Visit visit) {
  const Strides down = row_strides(axes, rank);
  for_each_sheet(axes, rank, at, begin, end, [&](Offsets start, i64 length, i64 rows) KILN_LAMBDA {
    for (; rows > 0; --rows, start = advance(start, down, 1)) visit(start, length);
  });
}
