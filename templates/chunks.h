// For kernels that take many dense tensors in one launch. The tensors are counted as if laid end to end, each
// from the start of a chunk, and an entry's `end` is the position after its last element.

template <class T>
KILN_INLINE T pointee(const T* data) {
  return *data;
}

KILN_INLINE i64 chunks_before(i64 position) { return (position + chunk_length - 1) / chunk_length; }

template <class Arguments>
KILN_INLINE i64 chunk_count(const Arguments& args) {
  return chunks_before(args.entries[args.entry_count - 1].end);
}

// Elements of one entry.
struct Stretch {
  int entry;
  i64 first;
  i64 length;
};

// What the chunks from `begin` to `end` hold of the entry that has the first of them.
template <class Arguments>
KILN_INLINE Stretch stretch_of(const Arguments& args, i64 begin, i64 end) {
  const i64 position = begin * chunk_length;
  int low = 0;
  int high = int(args.entry_count) - 1;
  while (low < high) {
    const int middle = (low + high) / 2;
    if (args.entries[middle].end <= position) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  const i64 start = low == 0 ? 0 : chunks_before(args.entries[low - 1].end) * chunk_length;
  return {low, position - start, smaller(end * chunk_length, args.entries[low].end) - position};
}
