// A task scans a segment for keys below the k-th least so far, which soon become rare. Whenever enough have
// gathered, all but the least k are dropped.
KILN_INLINE i64 bits_of(f64 x) { return __builtin_bit_cast(i64, x); }

#include "topk.h"

constexpr int block = 32;

struct Candidates {
  Key keys[2 * cpu_max_kept + block];
  int places[2 * cpu_max_kept + block];
  int count;
};

KILN_INLINE int count_up_to(const Candidates& found, Key bound) {
  int count = 0;
  for (int i = 0; i < found.count; ++i) count += found.keys[i] <= bound;
  return count;
}

// Returns the greatest key that is left. Bisecting on the key takes only loops that vectorise.
__attribute__((noinline)) static Key keep_least(Candidates& found, int k) {
  Key low = found.keys[0];
  Key high = low;
  for (int i = 1; i < found.count; ++i) {
    low = smaller(low, found.keys[i]);
    high = found.keys[i] > high ? found.keys[i] : high;
  }
  // So many keys are below `low`, and at least k are at most `high`.
  int below = 0;
  while (low < high) {
    const Key middle = (low & high) + ((low ^ high) >> 1);
    const int count = count_up_to(found, middle);
    if (count < k) {
      below = count;
      low = middle + 1;
    } else {
      high = middle;
      if (count == k) break;
    }
  }
  int ties = k - below;
  int kept = 0;
  Key greatest = ~greatest_key;
  for (int i = 0; i < found.count; ++i) {
    const Key key = found.keys[i];
    const bool is_tied = (key >= low) & (key <= high) & (ties > 0);
    found.keys[kept] = key;
    found.places[kept] = found.places[i];
    kept += (key < low) | is_tied;
    ties -= is_tied;
  }
  found.count = kept;
  for (int i = 0; i < kept; ++i) greatest = found.keys[i] > greatest ? found.keys[i] : greatest;
  return greatest;
}

KILN_INLINE void select_least(const Arguments args, const Segment segment) {
  const int enough = segment.kept + (segment.kept > block ? segment.kept : block);
  Candidates found;
  found.count = smaller(enough, segment.size);
  for (int i = 0; i < found.count; ++i) {
    found.keys[i] = key_at(args, segment.from + i);
    found.places[i] = i;
  }
  int start = found.count;
  Key bound = keep_least(found, segment.kept);
  const auto scan = [&](int size) KILN_LAMBDA {
    Key keys[block];
    Key any = 0;
    for (int i = 0; i < size; ++i) {
      keys[i] = key_at(args, segment.from + start + i);
      any |= -Key(keys[i] < bound);
    }
    if (any == 0) return;
    int count = found.count;
    for (int i = 0; i < size; ++i) {
      found.keys[count] = keys[i];
      found.places[count] = start + i;
      count += keys[i] < bound;
    }
    found.count = count;
    if (count >= enough) bound = keep_least(found, segment.kept);
  };
  for (; start + block <= segment.size; start += block) scan(block);
  scan(segment.size - start);
  if (found.count > segment.kept) keep_least(found, segment.kept);
  for (int place = 0; place < segment.kept; ++place) keep(args, segment, place, found.places[place]);
}

KILN_ENTRY(const Arguments& args, i64 begin, i64 end) {
  for (i64 task = begin; task < end; ++task) select_least(args, segment_at(args, task));
}
