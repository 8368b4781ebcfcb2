// A matrix product. A task is a tile of the result, and the host chooses how it is summed. No element's value
// depends on how the result is cut into tiles.
#include "cpu/matmul_blocks.h"
#include "cpu/matmul_dots.h"
#include "cpu/matmul_packed_row.h"
#include "cpu/matmul_scaled_rows.h"

KILN_ENTRY(const Arguments& args, i64 begin, i64 end) {
  for (i64 task = begin; task < end; ++task) {
    const Tile tile = locate_tile(args, task, args.tile_rows, args.tile_columns);
    if (args.method == Method::dots) {
      multiply_dots(args, tile);
    } else if (args.method == Method::scaled_rows) {
      multiply_scaled_rows(args, tile);
    } else if (args.method == Method::packed && args.m == 1) {
      if constexpr (Sum(0.5) != 0) multiply_packed_row(args, tile);
    } else {
      multiply_blocks(args, tile);
    }
  }
}
