// Sorting. A task of the first pass is a run, and one of a later pass is a segment of a merge.
KILN_INLINE i64 bits_of(f64 x) { return __builtin_bit_cast(i64, x); }

#include "sort.h"

// Up to here, comparing all pairs in vectors is quicker than counting digits.
constexpr int max_ranked = 48;
constexpr int max_tiny = 4;

struct Items {
  Key keys[run_length];
  u16 places[run_length];
};

// Moves to the front those items that can be among the least k, and returns their count. Each of at least k
// lanes has a least key, so no key above all of those is wanted.
KILN_INLINE int keep_candidates(Items& items, int count, int k) {
  const int lanes = (k + 7) / 8 * 8;
  Key least[run_length / 4];
  for (int lane = 0; lane < lanes; ++lane) least[lane] = items.keys[lane];
  for (int start = lanes; start + lanes <= count; start += lanes) {
    for (int lane = 0; lane < lanes; ++lane) least[lane] = smaller(least[lane], items.keys[start + lane]);
  }
  Key bound = least[0];
  for (int lane = 1; lane < lanes; ++lane) bound = least[lane] > bound ? least[lane] : bound;

  const auto keep = [&](int kept, int begin, int end) KILN_LAMBDA {
    for (int i = begin; i < end; ++i) {
      const Key key = items.keys[i];
      items.keys[kept] = key;
      items.places[kept] = u16(i);
      kept += key <= bound;
    }
    return kept;
  };
  // Most blocks have no candidate, which vector instructions can see at once.
  constexpr int block = 16;
  int kept = 0;
  int start = 0;
  for (; start + block <= count; start += block) {
    const Key* keys = items.keys + start;
    Key found = 0;
    for (int i = 0; i < block; ++i) found += keys[i] <= bound;
    if (found != 0) kept = keep(kept, start, start + block);
  }
  return keep(kept, start, count);
}

KILN_INLINE void sort_by_rank(const Items& from, Items& to, int count) {
  for (int i = 0; i < count; ++i) {
    const Key key = from.keys[i];
    int rank = 0;
    for (int j = 0; j < count; ++j) rank += (from.keys[j] < key) | ((from.keys[j] == key) & (j < i));
    to.keys[rank] = key;
    to.places[rank] = from.places[i];
  }
}

// By bytes, from the lowest, skipping those in which no two keys differ. Returns whichever buffer has the
// result.
KILN_INLINE const Items* sort_by_digits(Items* from, Items* to, int count) {
  Key least = from->keys[0];
  for (int i = 1; i < count; ++i) least = smaller(least, from->keys[i]);
  Key varying = 0;
  for (int i = 0; i < count; ++i) varying |= from->keys[i] - least;

  for (int shift = 0; shift < 8 * int(sizeof(Key)); shift += 8) {
    if (u8(varying >> shift) == 0) continue;
    const auto digit = [&](Key key) KILN_LAMBDA { return u8((key - least) >> shift); };
    u32 slots[256] = {};
    for (int i = 0; i < count; ++i) ++slots[digit(from->keys[i])];
    u32 start = 0;
    for (u32& slot : slots) {
      const u32 size = slot;
      slot = start;
      start += size;
    }
    for (int i = 0; i < count; ++i) {
      const Key key = from->keys[i];
      const u32 slot = slots[digit(key)]++;
      to->keys[slot] = key;
      to->places[slot] = from->places[i];
    }
    Items* const sorted = to;
    to = from;
    from = sorted;
  }
  return from;
}

KILN_INLINE void sort_run(const Arguments args, i64 row, i64 number) {
  const i64 first = number * run_length;
  const Run run = run_at(args, run_length, row, number);
  int count = int(smaller(run_length, args.length - first));
  Items items;
  Items spare;
  for (int i = 0; i < count; ++i) {
    items.keys[i] = key_at(args, row * args.length + first + i);
    items.places[i] = u16(i);
  }
  if (4 * (run.size + 7) <= count) count = keep_candidates(items, count, int(run.size));

  const Items* sorted = &spare;
  if (count <= max_ranked) {
    sort_by_rank(items, spare, count);
  } else {
    sorted = sort_by_digits(&items, &spare, count);
  }
  for (int i = 0; i < run.size; ++i)
    put(args.context, run.offset + i, sorted->keys[i], position_at(args, row, first + sorted->places[i]));
}

KILN_INLINE i64 count_up_to(const Arguments& args, i64 first, Key bound) {
  // Counts as narrow as the keys fill the vectors.
  constexpr i64 block = 1 << 20;
  i64 total = 0;
  for (i64 start = 0; start < args.length; start += block) {
    const i64 size = smaller(block, args.length - start);
    Key count = 0;
    for (i64 i = 0; i < size; ++i) count += key_at(args, first + start + i) <= bound;
    total += count;
  }
  return total;
}

// Halves the range of the keys until it holds one key, or one element. Counting needs no memory and no
// branch.
__attribute__((noinline)) static i64 select_in_row(const Arguments args, i64 first) {
  Key low = key_at(args, first);
  Key high = low;
  for (i64 i = 0; i < args.length; ++i) {
    const Key key = key_at(args, first + i);
    low = key < low ? key : low;
    high = key > high ? key : high;
  }
  i64 below = 0;
  for (i64 through = args.length; low < high && through - below > 1;) {
    const Key middle = (low & high) + ((low ^ high) >> 1);
    const i64 count = count_up_to(args, first, middle);
    if (count >= args.k) {
      high = middle;
      through = count;
    } else {
      low = middle + 1;
      below = count;
    }
  }
  for (i64 i = 0;; ++i) {
    const Key key = key_at(args, first + i);
    below += (key >= low) & (key <= high);
    if (below == args.k || i + 1 == args.length) return i;
  }
}

// Scalar throughout, since vectors would wait for the stores before them.
KILN_INLINE void sort_tiny_rows(const Arguments args, i64 begin, i64 end) {
  for (i64 row = begin; row < end; ++row) {
    Key keys[max_tiny];
    KILN_UNROLL
    for (int i = 0; i < max_tiny; ++i)
      keys[i] = i < args.length ? key_at(args, row * args.length + i) : greatest_key;
    i64 order[max_tiny];
    KILN_UNROLL
    for (int i = 0; i < max_tiny; ++i) {
      int rank = 0;
      KILN_UNROLL
      for (int j = 0; j < max_tiny; ++j) rank += j < i ? keys[j] <= keys[i] : keys[j] < keys[i];
      order[rank] = i;
    }
    KILN_UNROLL
    for (int i = 0; i < max_tiny; ++i) {
      if (i < args.k) args.context.t4[row * args.k + i] = position_at(args, row, order[i]);
    }
  }
}

KILN_ENTRY(const Arguments& args, i64 begin, i64 end) {
  if (args.length <= max_tiny) return sort_tiny_rows(args, begin, end);
  const i64 runs = divide_up(args.length, run_length);
  for (i64 task = begin; task < end; ++task) {
    if (args.selects) {
      args.context.t4[task] = select_in_row(args, task * args.length);
    } else if (args.span > run_length) {
      merge_segment(args, task, cpu_segment);
    } else {
      const i64 row = runs == 1 ? task : task / runs;
      sort_run(args, row, task - row * runs);
    }
  }
}
