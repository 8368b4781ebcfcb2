// What both matrix product templates share: out = alpha * a @ b + beta * addend, for a batch of matrices.
// The tables are a, b, addend and out. `out` is contiguous, and the others have any strides.
#include "arguments/matmul.h"
#include "sums.h"

using Arguments = WithContext<ProductArguments>;
// The same as `Element`, or a half type beside float32.
using Weight = decltype(element_of(Context::t1));

// A rectangle of one result matrix. Each pointer is to the first element that it needs.
struct Tile {
  const Element* a;
  const Weight* b;
  const Element* addend;
  Element* out;
  int rows;
  int columns;
  // Where it starts, counting the rows of all the batch's results.
  i64 first_row;
  i64 first_column;
};

KILN_INLINE Tile locate_tile(const Arguments& args, i64 index, i64 height, i64 width) {
  const auto take = [&](i64 size) {
    if (index < size) {
      const i64 position = index;
      index = 0;
      return position;
    }
    const i64 position = index % size;
    index /= size;
    return position;
  };
  const i64 column = take((args.n + width - 1) / width) * width;
  const i64 row = take((args.m + height - 1) / height) * height;
  Tile tile{args.context.t0 + row * args.a.row,
            args.context.t1 + column * args.b.column,
            args.context.t2 + row * args.addend.row + column * args.addend.column,
            args.context.t3 + (index * args.m + row) * args.n + column,
            int(smaller<i64>(height, args.m - row)),
            int(smaller<i64>(width, args.n - column)),
            index * args.m + row,
            column};
  for (i64 d = 0; d < args.batch_rank; ++d) {
    const i64 position = take(args.batch[d].size);
    tile.a += position * args.batch[d].a_stride;
    tile.b += position * args.batch[d].b_stride;
  }
  return tile;
}
