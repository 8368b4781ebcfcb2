// Packs the matrix t0 into t1; see Note [Packed weights]. A task is a panel.
#include "cpu/panels.h"

KILN_ENTRY(const WithContext<PackArguments>& args, i64 begin, i64 end) {
  alignas(64) Sum panel[block_depth * panel_columns];
  for (i64 task = begin; task < end; ++task) {
    const i64 column = task * panel_columns;
    for (i64 start = 0; start < args.k; start += block_depth) {
      const int depth = int(smaller<i64>(block_depth, args.k - start));
      Element* to = args.context.t1 + task * packed_panel_size(args.k) + start * panel_columns;
      copy_block({panel, panel_columns, 0}, args.context.t0 + start * args.b.row + column * args.b.column,
                 args.b, depth, int(smaller<i64>(panel_columns, args.n - column)));
      if (depth % 2 != 0) __builtin_memset(panel + depth * panel_columns, 0, panel_columns * sizeof(Sum));
      if constexpr (is_same_type<Element, bf16>) {
        pair_steps(to, panel, depth);
      } else {
        for (int i = 0; i < packed_panel_size(depth); i += lanes) store_vector(to + i, vector_at(panel + i));
      }
    }
  }
}
