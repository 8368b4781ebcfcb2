// The tiles of attention's plain kernels. A block owns a tile of rows or of keys, and a span of the result's
// columns, and meets tiles of the other side in turn. Wider heads take more blocks, which find the same
// scores.
#include "cuda/attention_rows.cuh"
#include "cuda/slices.cuh"

constexpr int span_tiles = cuda_span_columns / tile_size;
using SpanSums = ThreadSums[span_tiles];

struct Slices {
  Slice own;
  Slice other;
};

// A tile of a matrix's rows, which are zero from `end` on.
template <class M>
struct Part {
  M matrix;
  int first;
  i64 end;
  i64 width;

  KILN_INLINE Sum at(int row, i64 column) const {
    return first + row < end && column < width ? widen(matrix.at(first + row, column)) : 0;
  }
};

template <class T, bool is_grouped>
KILN_INLINE Part<Matrix<T, is_grouped>> part_of(Matrix<T, is_grouped> matrix, int first, i64 width) {
  return {matrix, first, is_grouped ? matrix.args.rows : matrix.args.keys, width};
}

// Each of the own rows times each of the other's.
template <class Own, class Other>
KILN_INLINE void meet(ThreadSums& products, Slices& slices, const Own& own, const Other& other) {
  for (i64 start = 0; start < own.width; start += slice_depth) {
    KILN_UNROLL
    for (int i = 0; i < per_thread; ++i) {
      slices.own[thread_column()][own_row(i)] = own.at(own_row(i), start + thread_column());
      slices.other[thread_column()][own_row(i)] = other.at(own_row(i), start + thread_column());
    }
    multiply_slices(products, slices.own, slices.other);
  }
}

// Adds the other's rows, weighted, in the span that starts at `first_column`.
template <class Other>
KILN_INLINE void add_weighted(SpanSums& sums, Slices& slices, const ThreadSums& weights, const Other& other,
                              i64 first_column) {
  KILN_UNROLL
  for (int tile = 0; tile < span_tiles; ++tile) {
    const i64 column = first_column + tile * tile_size;
#pragma unroll 1
    for (int j = 0; j < per_thread && column < other.width && other.first + j * slice_depth < other.end;
         ++j) {
      KILN_UNROLL
      for (int i = 0; i < per_thread; ++i) {
        // Selected, since an index that is not a constant would put the weights in local memory.
        const Sum(&four)[per_thread] = weights[i];
        slices.own[thread_column()][own_row(i)] = j == 0   ? four[0]
                                                  : j == 1 ? four[1]
                                                  : j == 2 ? four[2]
                                                           : four[3];
        slices.other[thread_row()][own_column(i)] =
            other.at(j * slice_depth + thread_row(), column + own_column(i));
      }
      multiply_slices(sums[tile], slices.own, slices.other);
    }
  }
}

// Calls `visit(i, column, sum)` for this thread's sums in the columns that exist.
template <class Visit>
KILN_INLINE void for_each_in_span(const SpanSums& sums, i64 first_column, i64 width, const Visit& visit) {
  KILN_UNROLL
  for (int tile = 0; tile < span_tiles; ++tile) {
    for_each_sum([&](int i, int j) {
      const i64 column = first_column + tile * tile_size + own_column(j);
      if (column < width) visit(i, column, sums[tile][i][j]);
    });
  }
}

// Which scores a thread has.
template <bool owns_keys>
struct Meeting {
  int first_own;
  int first_other;

  KILN_INLINE int row(int i, int j) const {
    return owns_keys ? first_other + own_column(j) : first_own + own_row(i);
  }
  KILN_INLINE int key(int i, int j) const {
    return owns_keys ? first_own + own_row(i) : first_other + own_column(j);
  }

  // Returns whether any thread of the block has a score that is not hidden.
  KILN_INLINE bool read_biases(ThreadSums& biases, const Head& head) const {
    for_each_sum(
        [&](int i, int j) { biases[i][j] = is_in_sight(head.args, row(i, j), key(i, j)) ? 0 : hidden(); });
    KILN_WITH_MASK(head, for_each_sum([&](int i, int j) {
                     if (biases[i][j] == 0) biases[i][j] = bias_of(mask.at(row(i, j), key(i, j)));
                   }))
    bool sees_any = false;
    for_each_sum([&](int i, int j) { sees_any |= biases[i][j] != hidden(); });
    return __syncthreads_or(sees_any) != 0;
  }

  // Bit `i * per_thread + j` is set where dropout keeps the weight.
  KILN_INLINE u32 draw_kept(const Head& head) const {
    const Dropout dropout(head.args);
    u32 kept = 0;
#pragma unroll 1
    for (int bit = 0; bit < per_thread * per_thread; ++bit) {
      const int i = bit / per_thread;
      const int j = bit % per_thread;
      const i64 draw = Dropout::first_draw(head, row(i, j)) + Dropout::draw_of(key(i, j));
      kept |= u32(dropout.factor(draw, Dropout::word_of(key(i, j))) != 0) << bit;
    }
    return kept;
  }
};

KILN_INLINE Sum factor_of(const Arguments& args, u32 kept, int i, int j) {
  return (kept >> (i * per_thread + j) & 1) != 0 ? kept_scale(args) : 0;
}

KILN_INLINE i64 spans_in(i64 width) { return width == 0 ? 1 : tiles_in(width, cuda_span_columns); }
