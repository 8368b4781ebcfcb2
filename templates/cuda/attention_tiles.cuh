// The tiles of attention's tensor-core kernels: their way through shared memory, and their products. Each
// warp owns `stacks` times sixteen rows or keys, and meets tiles of the other side. Heads that are narrower
// than `head_width` are padded with zeros.
#include "cuda/attention_rows.cuh"
#include "cuda/tensor_cores.cuh"

constexpr int tile_threads = cuda_tile_threads;
constexpr int own_size = cuda_own_size;
constexpr int other_size = cuda_other_size;
constexpr int warp_share = own_size / (tile_threads / 32);
constexpr int stacks = warp_share / 16;
constexpr int pack_size = 16 / sizeof(Element);
constexpr int packs_across = head_width / pack_size;
constexpr f32 log2_e = 1.44269504f;

// The spare pack puts the eight rows of a square in different banks.
using Line = Element[head_width + pack_size];
extern __shared__ uint4 shared_packs[];

// Keeps what is computed from `x` inside its loop. Hoisted, it would take registers that the sums need.
KILN_INLINE int anew(int x) {
  asm volatile("" : "+r"(x));
  return x;
}

// Tells the compiler that a branch on `x` does not divide the warp.
KILN_INLINE int same_in_warp(int x) { return __shfl_sync(all_lanes, x, 0); }

KILN_INLINE int lane_index() { return threadIdx.x % 32; }
KILN_INLINE int first_of_warp() { return threadIdx.x / 32 * warp_share; }

// A warp's own rows by so many columns.
template <int columns>
using Sums = f32[stacks][columns / 8][4];
KILN_INLINE int own_place(int i, int k) { return first_of_warp() + i * 16 + lane_index() / 4 + k / 2 * 8; }
KILN_INLINE int other_place(int j, int k) { return j * 8 + lane_index() % 4 * 2 + k % 2; }

template <int columns, class Visit>
KILN_INLINE void for_each_sum(const Visit& visit) {
  KILN_UNROLL
  for (int n = 0; n < stacks * columns / 2; ++n) visit(n / (columns / 2), n / 4 % (columns / 8), n % 4);
}

template <class M>
KILN_INLINE bool has_packs(const M& matrix, i64 width) {
  const u64 places = u64(matrix.data) / sizeof(Element) | matrix.steps.row | matrix.steps.head | width;
  return matrix.steps.column == 1 && places % pack_size == 0;
}

// Fills `count` lines from row `first` on, by the next `finish_copies`. What the matrix lacks is zero.
template <int count, bool is_grouped>
KILN_INLINE void start_lines(Line* lines, const Matrix<Element, is_grouped>& from, int first, i64 width) {
  const int end = int(is_grouped ? from.args.rows : from.args.keys);
  const u32 thread = anew(threadIdx.x);
  if (has_packs(from, width)) {
    constexpr int lines_at_once = tile_threads / packs_across;
    const int line = thread / packs_across;
    const int column = thread % packs_across * pack_size;
    const int room = column < int(width) ? end - first - line : 0;
    const Element* pack = from.row(first + line) + column;
    KILN_UNROLL
    for (int step = 0; step < count; step += lines_at_once) {
      start_copy(&lines[line][column] + step * (head_width + pack_size), pack, step < room);
      pack = is_grouped ? from.row(first + line + step + lines_at_once) + column
                        : pack + lines_at_once * from.steps.row;
    }
    return;
  }
#pragma unroll 1
  for (u32 n = thread; n < count * head_width; n += tile_threads) {
    const int line = n / head_width;
    const int column = n % head_width;
    lines[line][column] = first + line < end && column < width ? from.at(first + line, column) : Element();
  }
}

// Rounds the sums into the warp's own lines, so that it can write whole rows.
template <bool is_grouped>
KILN_INLINE void store_lines(const Matrix<Element, is_grouped>& to, int first, i64 width, Line* lines,
                             const Sums<head_width>& sums) {
  __syncwarp();
  for_each_sum<head_width>([&](int i, int j, int k) {
    if (k % 2 != 0) return;
    *reinterpret_cast<u32*>(&lines[own_place(i, k)][other_place(j, k)]) =
        narrow_pair(Element(), sums[i][j][k], sums[i][j][k + 1]);
  });
  __syncwarp();
  const int end = int(is_grouped ? to.args.rows : to.args.keys);
  const bool is_packed = has_packs(to, width);
#pragma unroll 1
  for (u32 n = lane_index(); n < warp_share * packs_across; n += 32) {
    const int line = first_of_warp() + n / packs_across;
    const int column = n % packs_across * pack_size;
    if (first + line >= end || column >= width) continue;
    if (is_packed) {
      *reinterpret_cast<uint4*>(to.row(first + line) + column) =
          *reinterpret_cast<uint4*>(&lines[line][column]);
      continue;
    }
#pragma unroll 1
    for (int j = column; j < column + pack_size && j < width; ++j) to.at(first + line, j) = lines[line][j];
  }
}

// Where this lane's row is in sixteen lines of sixteen elements. A factor's squares must arrive in
// neighbouring registers, so some go across before they go down.
template <bool goes_across = false>
KILN_INLINE u32 squares_at(const Line* lines, int line, int column) {
  const int square = lane_index() / 8;
  const int down = goes_across ? square / 2 : square % 2;
  const int across = goes_across ? square % 2 : square / 2;
  return shared_address(&lines[down * 8 + lane_index() % 8][across * 8]) + line * sizeof(Line) +
         column * sizeof(Element);
}

// A warp's own lines as left factors, held in registers or read each time.
template <bool is_held>
struct OwnLines {
  const Line* lines;
  Squares held[stacks][head_width / 16];

  KILN_INLINE explicit OwnLines(const Line* of_block) : lines(of_block + first_of_warp()) {
    KILN_UNROLL
    for (int n = 0; is_held && n < stacks * head_width / 16; ++n)
      held[n % stacks][n / stacks] = load_squares(squares_at(lines, n % stacks * 16, n / stacks * 16));
  }
  KILN_INLINE Squares at(int i, int step) const {
    return is_held ? held[i][step] : load_squares(squares_at(lines, i * 16, step * 16));
  }
};

// Each of the own lines times each of the other's.
template <bool is_held>
KILN_INLINE void meet(Sums<other_size>& products, const OwnLines<is_held>& own, const Line* other) {
  for_each_sum<other_size>([&](int i, int j, int k) { products[i][j][k] = 0; });
  KILN_UNROLL
  for (int step = 0; step < head_width / 16; ++step) {
    Squares left[stacks];
    KILN_UNROLL
    for (int i = 0; i < stacks; ++i) left[i] = own.at(i, step);
    KILN_UNROLL
    for (int j = 0; j < other_size / 8; j += 2) {
      const Squares right = load_squares(squares_at<true>(other, j * 8, step * 16));
      KILN_UNROLL
      for (int n = 0; n < 2 * stacks; ++n)
        multiply_add(Element(), products[n / 2][j + n % 2], left[n / 2], right.words[n % 2 * 2],
                     right.words[n % 2 * 2 + 1]);
    }
  }
}

// Adds the other's lines, weighted. Two neighbouring tiles of sums are laid out as one left factor is.
KILN_INLINE void add_weighted(Sums<head_width>& sums, const Sums<other_size>& weights, const Line* other) {
  KILN_UNROLL
  for (int step = 0; step < other_size / 16; ++step) {
    Squares left[stacks];
    KILN_UNROLL
    for (int n = 0; n < 4 * stacks; ++n) {
      const f32* pair = weights[n / 4][2 * step + n / 2 % 2] + n % 2 * 2;
      left[n / 4].words[n % 4] = narrow_pair(Element(), pair[0], pair[1]);
    }
    KILN_UNROLL
    for (int j = 0; j < head_width / 8; j += 2) {
      const Squares right = load_transposed_squares(squares_at(other, step * 16, j * 8));
      KILN_UNROLL
      for (int n = 0; n < 2 * stacks; ++n)
        multiply_add(Element(), sums[n / 2][j + n % 2], left[n / 2], right.words[n % 2 * 2],
                     right.words[n % 2 * 2 + 1]);
    }
  }
}
