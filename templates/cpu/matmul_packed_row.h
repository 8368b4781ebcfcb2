// A task of the product of one row and a packed weight. Its panels are cut into a few ranges that are read
// side by side, so that each is one long run of memory. The terms are added in the order in which tiles add
// them.
#include "cpu/matmul_result.h"
#include "cpu/tile.h"

__attribute__((noinline)) static void multiply_packed_row(const Arguments& args, const Tile& tile) {
  constexpr int panel_vectors = panel_columns / lanes;
  constexpr int ranges = panel_vectors > 2 ? 2 : 4;
  constexpr int most = 4096;
  alignas(64) Sum spare[block_depth];
  alignas(64) Sum totals[most];
  const i64 panel_size = packed_panel_size(args.k);
  for (int column = 0; column < tile.columns; column += most) {
    const int columns = smaller(most, tile.columns - column);
    const int panels = (columns + panel_columns - 1) / panel_columns;
    const int each = (panels + ranges - 1) / ranges;
    for (int panel = 0; panel < each; ++panel) {
      const Weight* runs[ranges];
      KILN_UNROLL
      for (int r = 0; r < ranges; ++r) {
        const i64 index =
            (tile.first_column + column) / panel_columns + smaller(panel + r * each, panels - 1);
        runs[r] = args.context.t1 + index * panel_size;
      }
      for (i64 start = 0; start < args.k; start += args.depth_step) {
        const i64 depth = smaller(args.depth_step, args.k - start);
        const Sum* row = left_rows(args, tile.a + start * args.a.column, 1, depth, {spare, 0}).first;
        RegisterTile<1, ranges * panel_vectors> sums;
        const auto add_step = [&](i64 even, u32 p) KILN_LAMBDA {
          sums.add([&](int) KILN_LAMBDA { return row[even + p]; },
                   [&](int j) KILN_LAMBDA {
                     return panel_vector(runs[j / panel_vectors] + (start + even) * panel_columns, p,
                                         j % panel_vectors * lanes);
                   });
        };
        for (i64 p = 0; p + 1 < depth; p += 2) add_step(p, 0), add_step(p, 1);
        if (depth % 2 != 0) add_step(depth - 1, 0);
        sums.each([&](int, int j, Vector sum) KILN_LAMBDA {
          Sum* total =
              totals + (panel + j / panel_vectors * each) * panel_columns + j % panel_vectors * lanes;
          put(total, start == 0 ? sum : sum + vector_at(total));
        });
      }
    }
    write_result(args, tile, {0, 1, column, columns}, {totals, 0});
  }
}
