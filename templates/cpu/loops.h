// Walking an iteration space on the CPU.

KILN_INLINE Offsets locate(const Axis* axes, i64 rank, Offsets at, i64 index) {
  for (i64 d = 0; d + 1 < rank && index != 0; ++d) {
    at = advance(at, axes[d].strides, index % axes[d].size);
    index /= axes[d].size;
  }
  return rank == 0 ? at : advance(at, axes[rank - 1].strides, index);
}

// Calls visit(offsets, length) for each piece of [begin, end) that lies along the first axis.
template <class Visit>
KILN_INLINE void for_each_run(const Axis* axes, i64 rank, Offsets at, i64 begin, i64 end, Visit visit) {
  i64 position[max_axes];
  i64 rest = begin;
  for (i64 d = 0; d < rank; ++d) {
    position[d] = 0;
    if (rest == 0) continue;
    position[d] = rest % axes[d].size;
    rest /= axes[d].size;
    at = advance(at, axes[d].strides, position[d]);
  }
  i64 skipped = position[0];
  for (i64 left = end - begin; left > 0;) {
    const i64 length = smaller(left, axes[0].size - skipped);
    visit(at, length);
    left -= length;
    if (left == 0) break;
    at = advance(at, axes[0].strides, -skipped);
    skipped = 0;
    i64 d = 1;
    for (; ++position[d] == axes[d].size; ++d) {
      position[d] = 0;
      at = advance(at, axes[d].strides, 1 - axes[d].size);
    }
    at = advance(at, axes[d].strides, 1);
  }
}
