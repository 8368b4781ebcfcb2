// From a product's sums to its result.
#include "cpu/panels.h"
#include "matmul.h"

// A rectangle of a task's tile.
struct Part {
  int row;
  int rows;
  int column;
  int columns;
};

// Sums whose rows are `step` apart.
struct Sums {
  Sum* first;
  i64 step;

  KILN_INLINE Sum* at(i64 row, i64 column = 0) const { return first + row * step + column; }
};

// `to = from`, or `to += from`.
__attribute__((noinline)) static void gather_sums(Sums to, Sums from, int rows, int columns, bool adds) {
  for (int i = 0; i < rows; ++i) {
    Sum* target = to.at(i);
    const Sum* source = from.at(i);
    int j = 0;
    for (; j + lanes <= columns; j += lanes)
      put(target + j, adds ? vector_at(target + j) + vector_at(source + j) : vector_at(source + j));
    for (; j < columns; ++j) target[j] = adds ? target[j] + source[j] : source[j];
  }
}

// Each row of `sums` has whole vectors.
__attribute__((noinline)) static void write_result(const Arguments& args, const Tile& tile, Part part,
                                                   Sums sums) {
  const Vector alpha = broadcast(Sum(args.context.n0));
  const Vector beta = broadcast(Sum(args.context.n1));
  const bool adds = beta[0] != 0;
  alignas(64) Sum addend[block_columns];
  for (int done = 0; done < part.columns; done += block_columns) {
    const int column = part.column + done;
    const int columns = smaller(block_columns, part.columns - done);
    for (int i = 0; i < part.rows; ++i) {
      const i64 row = part.row + i;
      if (adds && (i == 0 || args.addend.row != 0)) {
        copy_block({addend, 0, panel_columns},
                   tile.addend + row * args.addend.row + column * args.addend.column, args.addend, 1,
                   columns);
      }
      Element* out = tile.out + row * args.n + column;
      const Sum* sum = sums.at(i, done);
      const auto value = [&](int j) KILN_LAMBDA {
        const Vector scaled = alpha * vector_at(sum + j);
        return adds ? scaled + beta * vector_at(addend + j) : scaled;
      };
      int j = 0;
      for (; j + lanes <= columns; j += lanes) store_vector(out + j, value(j));
      if (j < columns) store_some(out + j, value(j), columns - j);
    }
  }
  const Epilogue& epilogue = args.epilogue;
  if (epilogue.apply == nullptr) return;
  epilogue.apply(epilogue.work, tile.first_row + part.row, part.rows, tile.first_column + part.column,
                 part.columns);
}

// Rows as strips of nearly equal heights, since a very low one cannot keep the multipliers busy.
struct EvenStrips {
  KILN_INLINE EvenStrips(u32 rows, u32 most)
      : count((rows + most - 1) / most), low(rows / count), tall(rows % count) {}
  KILN_INLINE int height(int strip) const { return low + (strip < tall); }

  int count;
  int low;
  int tall;
};

// Rows of a as dense sums.
struct LeftRows {
  const Sum* first;
  i64 step;
};

// They are read in place, or else copied into `spare`.
KILN_INLINE LeftRows left_rows(const Arguments& args, const Element* from, int rows, int depth, Sums spare) {
  if (is_native && args.a.column == 1) return {reinterpret_cast<const Sum*>(from), args.a.row};
  copy_block({spare.first, spare.step, panel_columns}, from, args.a, rows, depth);
  return {spare.first, spare.step};
}
