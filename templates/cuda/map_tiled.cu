// Operands that disagree on the fast dimension. A block takes a tile of the first two axes, and turns each
// transposed input in shared memory, so that every access to global memory is coalesced.
#include "cuda/loops.cuh"

struct Arguments {
  Context context;
  Pointers pointers;
  // Of tiles.
  i64 count;
  i64 unused_packs;
  i64 rank;
  Axis axes[max_axes];
};

constexpr int rows_at_once = block_threads / tile_size;
constexpr int steps = tile_size / rows_at_once;

// An input that is read where it lies stays in its register.
template <class Type, Access access>
struct Staging {
  KILN_INLINE void put(Value<Type>, int, int) {}
  KILN_INLINE Value<Type> get(Value<Type> own, int, int) const { return own; }
};

template <class Type>
struct Staging<Type, transposed> {
  // The extra column puts a tile's rows in different banks.
  Value<Type> tile[tile_size][tile_size + 1];

  KILN_INLINE void put(Value<Type> value, int row, int column) { tile[row][column] = value; }
  KILN_INLINE Value<Type> get(Value<Type>, int row, int column) const { return tile[row][column]; }
};

extern "C" __global__ void KILN_ENTRY(const __grid_constant__ Arguments args) {
#define X(name, Type, access) __shared__ Staging<Type, access> name;
  KILN_INPUTS(X)
#undef X
  const Axis& across = args.axes[0];
  const Axis& down = args.axes[1];
  const Index tiles_across = (Index(across.size) + tile_size - 1) / tile_size;
  const Index tiles_down = (Index(down.size) + tile_size - 1) / tile_size;
  const int lane = threadIdx.x % tile_size;
  const int first_line = threadIdx.x / tile_size;
  u32 fault = 0;

  for (Index tile = blockIdx.x; tile < Index(args.count); tile += gridDim.x) {
    const Index first_column = tile % tiles_across * tile_size;
    const Index first_row = tile / tiles_across % tiles_down * tile_size;
    const Index columns = Index(across.size) - first_column;
    const Index rows = Index(down.size) - first_row;
    Offsets corner = advance(advance({}, across.strides, first_column), down.strides, first_row);
    if (args.rank > 2)
      corner = locate<false>(args.axes + 2, int(args.rank) - 2, corner, tile / tiles_across / tiles_down);

    const auto offsets_of = [&](int row, int column) {
      return advance(advance(corner, across.strides, column), down.strides, row);
    };

    // All of a thread's loads come first, so that they are under way together.
    Inputs in[steps] = {};
    KILN_UNROLL
    for (int step = 0; step < steps; ++step) {
      const int line = first_line + step * rows_at_once;
#define X(name, Type, access)                                                               \
  if (access == transposed ? lane < rows && line < columns : line < rows && lane < columns) \
    in[step].name = load(args.pointers.name,                                                \
                         (access == transposed ? offsets_of(lane, line) : offsets_of(line, lane)).name);
      KILN_INPUTS(X)
#undef X
    }
    KILN_UNROLL
    for (int step = 0; step < steps; ++step) {
#define X(name, Type, access) name.put(in[step].name, lane, first_line + step * rows_at_once);
      KILN_INPUTS(X)
#undef X
    }
    __syncthreads();

    KILN_UNROLL
    for (int step = 0; step < steps; ++step) {
      const int row = first_line + step * rows_at_once;
      if (row >= rows || lane >= columns) continue;
#define X(name, Type, access) name.get(in[step].name, row, lane),
      write(args.pointers, offsets_of(row, lane), apply({KILN_INPUTS(X)}, args.context, fault));
#undef X
    }
    __syncthreads();
  }
  report(args.context, fault);
}
