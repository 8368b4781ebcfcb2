// Masks and dropout in attention's tensor-core kernels. A mask is dense along its keys.
#include "cuda/attention_tiles.cuh"

// What a mask does to some scores. Its elements are tested a word at a time.
struct Survey {
  MaskKind kind;
  bool sees_any = false;
  bool changes_any = false;

  KILN_INLINE void add(u32 word) {
    const u32 hidden_pair = u16(narrow<Element>(hidden())) * 0x10001u;
    if (kind == MaskKind::boolean) {
      sees_any |= word != 0;
      changes_any |= ((word - 0x01010101) & ~word & 0x80808080) != 0;
    } else {
      sees_any |= word != (kind == MaskKind::float32 ? to_bits(hidden()) : hidden_pair);
      changes_any |= word != 0;
    }
  }
};

// This thread's share of a rectangle of the mask.
KILN_INLINE Survey survey(const Head& head, int first_row, int rows, int first_key, int keys) {
  const Arguments& args = head.args;
  Survey found{args.mask_kind};
  const int size = found.kind == MaskKind::boolean ? 1 : found.kind == MaskKind::float32 ? 4 : 2;
  const auto mask = head.mask<u8>();
  const u8* bytes = reinterpret_cast<const u8*>(args.context.t3);
  const u8* start = bytes + (mask.data - bytes + first_key) * size;
  const bool is_packed = (u64(start) | (mask.steps.row | mask.steps.head | keys) * size) % 16 == 0;
  const u32 across = is_packed ? keys * size / 16 : keys;
  const u32 count = rows_share_mask(args) ? across : across * rows;
#pragma unroll 1
  for (u32 n = anew(threadIdx.x); n < count; n += tile_threads) {
    const u8* row = start + mask.offset(first_row + n / across) * size;
    if (is_packed) {
      const uint4 pack = reinterpret_cast<const uint4*>(row)[n % across];
      found.add(pack.x), found.add(pack.y), found.add(pack.z), found.add(pack.w);
    } else {
      const u8* one = row + n % across * size;
      found.add(size == 1   ? *one * 0x01010101u
                : size == 2 ? *reinterpret_cast<const u16*>(one) * 0x10001u
                            : *reinterpret_cast<const u32*>(one));
    }
  }
  return found;
}

// A block's own tile and one tile of the other side.
template <bool owns_keys>
struct Meeting {
  int first_own;
  int first_other;
  bool is_masked = false;

  KILN_INLINE int row(int i, int j, int k) const {
    return owns_keys ? first_other + other_place(j, k) : first_own + own_place(i, k);
  }
  KILN_INLINE int key(int i, int j, int k) const {
    return owns_keys ? first_own + own_place(i, k) : first_other + other_place(j, k);
  }

  // The first meeting, in steps from `from` on, in which the mask leaves a score; or one at `end` or beyond.
  static KILN_INLINE Meeting find(const Head& head, int own, int from, int step, int end) {
    const Arguments& args = head.args;
    for (; args.mask_kind != MaskKind::none && from < end; from += step) {
      const int row = anew(owns_keys ? from : own);
      const int key = anew(owns_keys ? own : from);
      const Survey found = survey(head, row, smaller(owns_keys ? other_size : own_size, int(args.rows) - row),
                                  key, smaller(owns_keys ? own_size : other_size, int(args.keys) - key));
      if (__syncthreads_or(found.sees_any) != 0) return {own, from, __syncthreads_or(found.changes_any) != 0};
    }
    return {own, from};
  }

  // False if the warp's share lies beyond the matrix, or a causal mask hides all of it.
  KILN_INLINE bool needs_warp(const Arguments& args) const {
    const int first = first_own + same_in_warp(first_of_warp());
    if (owns_keys) return first < args.keys && first_to_see(args, first) < first_other + other_size;
    return first < args.rows && first_other < end_of_sight(args, first + warp_share - 1);
  }

  // The same meeting, for work that is rare.
  KILN_INLINE Meeting aside() const { return {anew(first_own), first_other}; }

  // A row at a time, since the registers could not hold all the addresses at once.
  template <class M>
  KILN_INLINE void add_biases(Sums<other_size>& scores, const M& mask) const {
    constexpr int own_count = 2 * stacks;
    constexpr int other_count = other_size / 4;
    const int room = int(mask.args.keys) - key(0, 0, 0);
    KILN_UNROLL
    for (int r = 0; r < (owns_keys ? other_count : own_count); ++r) {
      const int this_row = owns_keys ? row(0, r / 2, r % 2) : row(r / 2, 0, r % 2 * 2);
      if (this_row >= mask.args.rows) continue;
      const auto* line = mask.row(this_row) + key(0, 0, 0);
      KILN_UNROLL
      for (int c = 0; c < (owns_keys ? own_count : other_count); ++c) {
        const int own = owns_keys ? c : r;
        const int other = owns_keys ? r : c;
        const int further = owns_keys ? c * 8 : c / 2 * 8 + c % 2;
        const f32 bias = further < room ? bias_of(line[further]) : 0;
        f32& score = scores[own / 2][other / 2][own % 2 * 2 + other % 2];
        score = bias == hidden() ? bias : score + bias;
      }
    }
  }

  KILN_INLINE void hide_later_keys(Sums<other_size>& scores, const Arguments& args) const {
    for_each_sum<other_size>([&](int i, int j, int k) {
      const int further = j * 8 + k % 2;
      const bool is_seen = owns_keys ? further >= first_to_see(args, key(i, j, k)) - row(0, 0, 0)
                                     : further < max(end_of_sight(args, row(i, j, k)), 0) - key(0, 0, 0);
      if (!is_seen) scores[i][j][k] = hidden();
    });
  }

  KILN_INLINE void apply_masks(Sums<other_size>& scores, const Head& head) const {
    const Arguments& args = head.args;
    if (is_masked) {
      KILN_WITH_MASK(head, aside().add_biases(scores, mask))
    }
    const int first = first_own + same_in_warp(first_of_warp());
    if (owns_keys ? first_to_see(args, first + warp_share - 1) > first_other
                  : first_other + other_size > end_of_sight(args, first))
      aside().hide_later_keys(scores, args);
  }

  static KILN_INLINE u64 bit_of(int i, int j, int k) { return u64(1) << ((i * other_size / 8 + j) * 4 + k); }

  // A bit for each weight that dropout keeps. A draw serves four of a thread's keys, or two if it owns keys.
  KILN_INLINE u64 draw_kept(const Head& head) const {
    const Dropout dropout(head.args);
    constexpr int across = other_size / (owns_keys ? 8 : 16);
    u64 kept = 0;
#pragma unroll 1
    for (u32 n = 0; n < stacks * across * 2; ++n) {
      const int i = n / 2 / across;
      const int j = n / 2 % across * (owns_keys ? 1 : 2);
      const int k = n % 2 * (owns_keys ? 1 : 2);
      const i64 draw = Dropout::first_draw(head, row(i, j, k)) + Dropout::draw_of(key(i, j, k));
      KILN_UNROLL
      for (int word = 0; word < 4; ++word) {
        const bool is_own = !owns_keys || word % 2 == key(i, j, k) % 2;
        const u64 bit = owns_keys ? bit_of(i, j, k + word / 2 * 2) : bit_of(i, j + word / 2, k + word % 2);
        kept |= is_own & (dropout.factor(draw, word) != 0) ? bit : 0;
      }
    }
    return kept;
  }

  // The caller scales what is kept.
  static KILN_INLINE void drop(Sums<other_size>& values, u64 kept) {
    for_each_sum<other_size>([&](int i, int j, int k) {
      if ((kept & bit_of(i, j, k)) == 0) values[i][j][k] = 0;
    });
  }
};
