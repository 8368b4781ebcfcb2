// Packs the matrix t0 into t1; see Note [Packed weights]. A task is a group of columns.
#include "cpu/panels.h"

KILN_ENTRY(const WithContext<PackArguments>& args, i64 begin, i64 end) {
  alignas(64) Sum panel[block_depth * panel_columns];
  for (i64 column = begin * group_columns; column < end * group_columns; column += panel_columns) {
    for (i64 start = 0; start < args.k; start += args.depth_step) {
      const int depth = int(smaller(args.depth_step, args.k - start));
      const i64 size = rounded_up(depth, 2) * panel_columns;
      Element* to = args.context.t1 + packed_block(args.k, start, column) +
                    column % group_columns / panel_columns * size;
      if (column >= args.n || depth % 2 != 0) __builtin_memset(to, 0, size * sizeof(Element));
      if (column >= args.n) continue;
      copy_block({panel, panel_columns, 0}, args.context.t0 + start * args.b.row + column * args.b.column,
                 args.b, depth, int(smaller<i64>(panel_columns, args.n - column)));
      if constexpr (is_same_type<Element, bf16>) {
        pair_steps(to, panel, depth);
      } else {
        for (int i = 0; i < depth * panel_columns; i += lanes) store_vector(to + i, vector_at(panel + i));
      }
    }
  }
}
