// The buffers of attention on the CPU, the ways into and out of them, and their products.
KILN_INLINE f32 log(f32 x) { return __builtin_logf(x); }
KILN_INLINE f64 log(f64 x) { return __builtin_log(x); }

#include "attention.h"
#include "cpu/tile.h"

#define KILN_APART __attribute__((noinline)) static

constexpr int block_rows = cpu_attention_rows;
constexpr int tile_keys = cpu_attention_keys;
// Products take columns in these steps.
constexpr int width_step = 2 * lanes;
static_assert(cpu_attention_width_step % width_step == 0 && block_rows % tile_width == 0);
static_assert(tile_keys % 16 == 0 && tile_keys % lanes == 0);

KILN_INLINE i64 padded(i64 width) { return tiles_in(width, width_step) * width_step; }

// One thread's part of the scratch, while this lives. There is a slot for each thread of the launch.
class Slot {
 public:
  explicit Slot(const Arguments& args) {
    for (i64 index = 0;; index = (index + 1) % args.slots) {
      flag_ = flag_of(args, index);
      if (args.slots == 1 || __atomic_exchange_n(flag_, 1, __ATOMIC_ACQUIRE) == 0) break;
    }
    next_ = reinterpret_cast<Sum*>(flag_) + cpu_attention_slot_header;
  }
  ~Slot() { __atomic_store_n(flag_, 0, __ATOMIC_RELEASE); }

  static void free_all(const Arguments& args) {
    for (i64 index = 0; index < args.slots; ++index) *flag_of(args, index) = 0;
  }
  Sum* take(i64 count) { return (next_ += count) - count; }

 private:
  static u32* flag_of(const Arguments& args, i64 index) {
    return reinterpret_cast<u32*>(scratch_of(args) + args.first_slot + index * args.slot_size);
  }

  u32* flag_;
  Sum* next_;
};

// Dense rows, `step` apart.
struct Rows {
  Sum* data;
  i64 step;

  KILN_INLINE Sum* operator[](i64 row) const { return data + row * step; }
  KILN_INLINE Rows from(i64 row, i64 column = 0) const { return {data + row * step + column, step}; }
  KILN_INLINE void clear(i64 rows) const { __builtin_memset(data, 0, rows * step * sizeof(Sum)); }
};

KILN_INLINE Rows take_rows(Slot& slot, i64 rows, i64 step) { return {slot.take(rows * step), step}; }

// Multiplies by `factor`, and pads with zeros.
template <bool is_grouped>
KILN_APART void read_rows(Rows to, Matrix<Element, is_grouped> from, int first, int count, i64 width,
                          Sum factor) {
  const i64 step = from.steps.column;
  const i64 whole = step == 1 ? width - width % lanes : 0;
  for (int i = 0; i < count; ++i) {
    const Element* row = from.row(first + i);
    for (i64 j = 0; j < whole; j += lanes) store_vector(to[i] + j, load_vector(row + j) * factor);
    for (i64 j = whole; j < to.step; j += lanes)
      store_vector(to[i] + j, j < width ? load_some(row + j * step, width - j, step) * factor : Vector{});
  }
}

KILN_APART void write_row(Element* to, i64 step, const Sum* from, i64 width, Sum factor) {
  const i64 whole = step == 1 ? width - width % lanes : 0;
  for (i64 j = 0; j < whole; j += lanes) store_vector(to + j, load_vector(from + j) * factor);
  for (i64 j = whole; j < width; ++j) store(to, j * step, from[j] * factor);
}

// Keys or values that will soon be read.
struct Awaited {
  const Element* first = nullptr;
  i64 step = 0;
  i64 width = 0;
  int count = 0;

  KILN_INLINE void fetch(int key) const {
    if (key >= count) return;
    for (i64 j = 0; j < width; j += 64 / sizeof(Element)) __builtin_prefetch(first + key * step + j, 0, 2);
  }
};

// A tile of keys or values, read as far as it is asked for. It is used where it lies, unless it must be
// converted or padded, or unless so many rows want it that gaps would cost more in the caches than a copy.
struct KeyTile {
  Matrix<Element, false> matrix;
  i64 width;
  Rows buffer;
  int first;
  int readers;
  int copied = 0;

  KILN_INLINE Rows up_to(int count) {
    const bool is_usable = sizeof(Element) == sizeof(Sum) && matrix.steps.column == 1 && width == buffer.step;
    if (is_usable && (matrix.steps.row == width || readers <= block_rows / 2))
      return {reinterpret_cast<Sum*>(matrix.row(first)), matrix.steps.row};
    if (count > copied) {
      read_rows(buffer.from(copied), matrix, first + copied, count - copied, width, 1);
      copied = count;
    }
    return buffer;
  }

  // Each panel of a long block asks for its share of the next tile, since a processor foresees no rows with
  // gaps.
  KILN_INLINE void fetch_ahead(int first_reader) const {
    constexpr int share = tile_keys * tile_width / cpu_attention_long_rows;
    if (readers <= block_rows) return;
    const Awaited next = awaited(tile_keys + first_reader / tile_width * share, share);
    for (int key = 0; key < next.count; ++key) next.fetch(key);
  }

  // Up to `count` rows, from `distance` past the tile's first.
  KILN_INLINE Awaited awaited(i64 distance, int count) const {
    const i64 left = matrix.args.keys - first - distance;
    if (left <= 0 || matrix.steps.column != 1) return {};
    return {matrix.row(int(first + distance)), matrix.steps.row, width, int(smaller<i64>(count, left))};
  }
};

// Puts `count` rows into panels of `tile_width` rows, each of which holds its columns one after another.
KILN_APART void pack_panels(Sum* panels, Rows from, int count) {
  for (int first = 0; first < padded(count); first += lanes) {
    Sum* to = panels + first / tile_width * tile_width * from.step + first % tile_width;
    for (i64 column = 0; column < from.step; column += lanes) {
      Vector square[lanes];
      KILN_UNROLL
      for (int i = 0; i < lanes; ++i)
        square[i] = first + i < count ? load_vector(from[first + i] + column) : Vector{};
      transpose(square);
      KILN_UNROLL
      for (int i = 0; i < lanes; ++i) store_vector(to + (column + i) * tile_width, square[i]);
    }
  }
}

template <int height, int vectors, bool is_transposed>
KILN_APART void multiply_strip(Rows out, Rows left, Rows right, i64 depth, bool adds) {
  RegisterTile<height, vectors> tile;
  // Unrolled, with steps that are not constants, g++ spills a sum.
  tile.template multiply<1>(depth, left.data, is_transposed ? 1 : left.step, is_transposed ? left.step : 1,
                            right.data, right.step);
  if (adds) tile.each([&](int i, int j, Vector& sum) KILN_LAMBDA { sum += load_vector(out[i] + j * lanes); });
  tile.each([&](int i, int j, Vector sum) KILN_LAMBDA { store_vector(out[i] + j * lanes, sum); });
}

template <int vectors, bool is_transposed>
KILN_INLINE void multiply_panel(Rows out, Rows left, Rows right, int rows, i64 depth, bool adds) {
  for (int row = 0; row < rows;) {
    // Fewer than four rows cannot hide the latency of a multiply-add.
    const int rest = rows - row;
    const int height = rest == 8 || rest == 7 ? 4 : smaller(rest, tile_height);
    with_constant<tile_height>(height, [&](auto constant) KILN_LAMBDA {
      multiply_strip<constant.value, vectors, is_transposed>(
          out.from(row), is_transposed ? left.from(0, row) : left.from(row), right, depth, adds);
    });
    row += height;
  }
}

// `out` is, or gains, `left` or its transpose times `right`, for columns up to a whole step.
template <bool is_transposed>
KILN_APART void multiply(Rows out, Rows left, Rows right, int rows, i64 columns, i64 depth, bool adds) {
  i64 j = 0;
  for (; j + tile_width <= padded(columns); j += tile_width)
    multiply_panel<tile_vectors, is_transposed>(out.from(0, j), left, right.from(0, j), rows, depth, adds);
  if constexpr (tile_width > width_step) {
    if (j < columns)
      multiply_panel<2, is_transposed>(out.from(0, j), left, right.from(0, j), rows, depth, adds);
  }
}
