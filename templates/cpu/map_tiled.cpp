// Operands that disagree on the fast dimension. A task is a tile of the first two axes: each transposed input
// is turned in a local buffer, and then every operand is read along its cache lines.
#include "cpu/loops.h"
#include "cpu/map_run.h"

struct Arguments {
  Context context;
  Pointers pointers;
  i64 rank;
  Axis axes[max_axes];
};

// Turns a 4x4 block of 4-byte elements in registers.
KILN_INLINE void turn_block(const void* source, i64 stride, void* tile) {
  // With `using`, clang would keep the vector's own alignment.
  typedef u32 Row __attribute__((vector_size(16), aligned(4), may_alias));
#ifdef __clang__
#define KILN_PICK(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define KILN_PICK(a, b, ...) __builtin_shuffle(a, b, Row{__VA_ARGS__})
#endif
  const auto row = [&](i64 i) KILN_LAMBDA { return *(const Row*)((const u32*)source + i * stride); };
  const Row low01 = KILN_PICK(row(0), row(1), 0, 4, 1, 5);
  const Row high01 = KILN_PICK(row(0), row(1), 2, 6, 3, 7);
  const Row low23 = KILN_PICK(row(2), row(3), 0, 4, 1, 5);
  const Row high23 = KILN_PICK(row(2), row(3), 2, 6, 3, 7);
  *(Row*)((u32*)tile + 0 * tile_size) = KILN_PICK(low01, low23, 0, 1, 4, 5);
  *(Row*)((u32*)tile + 1 * tile_size) = KILN_PICK(low01, low23, 2, 3, 6, 7);
  *(Row*)((u32*)tile + 2 * tile_size) = KILN_PICK(high01, high23, 0, 1, 4, 5);
  *(Row*)((u32*)tile + 3 * tile_size) = KILN_PICK(high01, high23, 2, 3, 6, 7);
}

// An input that is read where it lies.
template <class Type, Access access>
struct Staging {
  KILN_INLINE void fill(Pointer<Type>&, i64&, i64, i64&, i64, i64) {}
};

template <class Type>
struct Staging<Type, transposed> {
  alignas(64) Type tile[tile_size * tile_size];

  // Copies the operand's part of the tile, and points the operand at the copy.
  KILN_INLINE void fill(Type*& data, i64& offset, i64 column_stride, i64& row_stride, i64 columns, i64 rows) {
    const Type* source = data + offset;
    i64 column = 0;
    if (sizeof(Type) == 4 && rows >= 4) {
      for (; column + 4 <= columns; column += 4) {
        for (i64 next = 0; next < rows; next += 4) {
          // The last block overlaps the one before it.
          const i64 row = smaller(next, rows - 4);
          turn_block(source + column * column_stride + row, column_stride, tile + row * tile_size + column);
        }
      }
    }
    for (; column < columns; ++column) {
      for (i64 row = 0; row < rows; ++row)
        tile[row * tile_size + column] = source[column * column_stride + row];
    }
    data = tile;
    offset = 0;
    row_stride = tile_size;
  }
};

KILN_ENTRY(const Arguments& args, i64 begin, i64 end) {
  const Axis& across = args.axes[0];
  const Axis& down = args.axes[1];
  const i64 tiles_across = (across.size + tile_size - 1) / tile_size;
  const i64 tiles_down = (down.size + tile_size - 1) / tile_size;
  u32 fault = 0;
  for (i64 task = begin; task < end; ++task) {
    const i64 first_column = task % tiles_across * tile_size;
    const i64 first_row = task / tiles_across % tiles_down * tile_size;
    const i64 columns = smaller<i64>(tile_size, across.size - first_column);
    const i64 rows = smaller<i64>(tile_size, down.size - first_row);
    Offsets corner = locate(args.axes + 2, args.rank - 2, {}, task / tiles_across / tiles_down);
    corner = advance(advance(corner, across.strides, first_column), down.strides, first_row);

    Pointers pointers = args.pointers;
    Strides tile_strides = down.strides;
#define X(name, Type, access) \
  Staging<Type, access> name; \
  name.fill(pointers.name, corner.name, across.strides.name, tile_strides.name, columns, rows);
    KILN_INPUTS(X)
#undef X
    for (i64 row = 0; row < rows; ++row) {
      map_run(args.context, pointers, across.strides, advance(corner, tile_strides, row), columns, fault);
    }
  }
  report(args.context, fault);
}
