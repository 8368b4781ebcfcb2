// A row that is too long to hold is read a chunk at a time, in one sweep for each pass and one for the
// results. Softmax's two passes share a sweep. Where several blocks share a row, each sweep is a launch,
// which leaves its totals in a spare table.

constexpr int sweeps = Operation::starts_with_max ? 1 : Operation::passes;

// Calls visit(chunk) for each of this block's chunks of the row.
template <class Visit>
KILN_INLINE void for_each_chunk(const Arguments& args, const Row& row, bool is_first_sweep, Visit visit) {
#pragma unroll 1
  for (int i = 0; i < int(args.block_chunks); ++i) {
    Chunk<false> chunk(args, row, blockIdx.y * args.block_chunks + i, is_first_sweep);
    visit(chunk);
  }
}

// Softmax's sweep has the greatest element so far, and the sum of the terms as measured from this.
KILN_INLINE Real origin_for(Real greatest) { return greatest == -infinity() ? 0 : greatest; }
KILN_INLINE Real sum_from(Terms totals, Real greatest) {
  return totals.second * decay(totals.first - origin_for(greatest));
}

template <int sweep, class Op = Operation>
KILN_INLINE Terms sweep_totals(const Arguments& args, const Row& row, const State& state,
                               const Terms* parts) {
  Terms totals = no_terms<sweep>();
  if (sweep < args.stage) {
#pragma unroll 1
    for (int i = row.group.member; row.exists && i < gridDim.y; i += row.group.size) {
      const Terms part = parts[i];
      const Real greatest = greater(totals.first, part.first);
      totals = Op::starts_with_max
                   ? Terms{greatest, fused(part.second, decay(part.first - origin_for(greatest)),
                                           sum_from(totals, greatest))}
                   : merge<sweep>(totals, part);
    }
  } else {
    for_each_chunk(args, row, sweep == 0, [&](Chunk<false>& chunk) {
      const Terms merged = merge<sweep>(totals, chunk.totals<sweep>(args.context, row, state));
      if constexpr (Op::starts_with_max) {
        const Real sum = chunk.totals<1, Op>(args.context, row, {origin_for(merged.first)}).first;
        totals = {merged.first, fused(totals.second, decay(totals.first - origin_for(merged.first)), sum)};
      } else {
        totals = merged;
      }
    });
  }
  const Terms merged = merge_group<sweep>(row.group, totals);
  if (!Op::starts_with_max) return merged;
  return {merged.first, merge_group<1>(row.group, {sum_from(totals, merged.first)}).first};
}

// False where the rest is for a later launch.
template <int sweep, class Op = Operation>
KILN_INLINE bool run_sweeps(const Arguments& args, const Row& row, State& state) {
  if constexpr (sweep < sweeps) {
    const Context& context = args.context;
    void* const spare = Op::has_grad ? (void*)context.KILN_BIAS : (void*)context.KILN_GRAD;
    Terms* const parts = static_cast<Terms*>(spare) + (row.index * sweeps + sweep) * gridDim.y;
    const Terms totals = sweep_totals<sweep>(args, row, state, parts);
    if (gridDim.y > 1 && sweep == args.stage) {
      if (row.exists && row.group.member == 0) parts[blockIdx.y] = totals;
      return false;
    }
    Op::template conclude<sweep>(context, state, totals, Real(args.length));
    if (Op::starts_with_max) Op::template conclude<1>(context, state, {totals.second}, Real(args.length));
    return run_sweeps<sweep + 1>(args, row, state);
  } else {
    return true;
  }
}
