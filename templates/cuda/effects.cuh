// Atomic changes, for kernels that write to tables.

KILN_INLINE void accumulate(f32* data, i64 offset, f32 value) { atomicAdd(data + offset, value); }
KILN_INLINE void accumulate(f64* data, i64 offset, f64 value) { atomicAdd(data + offset, value); }
KILN_INLINE void accumulate(i32* data, i64 offset, i32 value) { atomicAdd(data + offset, value); }
KILN_INLINE void accumulate(i64* data, i64 offset, i64 value) {
  atomicAdd(reinterpret_cast<u64*>(data + offset), u64(value));
}

// A narrower element is swapped as a part of the 32-bit word that holds it.
template <class T>
KILN_INLINE void accumulate(T* data, i64 offset, Value<T> value) {
  constexpr u32 mask = (1U << (8 * sizeof(T))) - 1;
  const u64 address = reinterpret_cast<u64>(data + offset);
  u32* word = reinterpret_cast<u32*>(address & ~u64(3));
  const int shift = 8 * int(address & 3);
  u32 seen = *word;
  u32 expected;
  do {
    expected = seen;
    const T sum = narrow<T>(Value<T>(widen(T((expected >> shift) & mask)) + value));
    seen = atomicCAS(word, expected, (expected & ~(mask << shift)) | ((u32(sum) & mask) << shift));
  } while (seen != expected);
}

// An element of four or eight bytes as the word that atomicCAS takes.
template <class T, bool is_wide = sizeof(T) == 8>
union Swappable {
  T element;
  u32 word;
};
template <class T>
union Swappable<T, true> {
  T element;
  u64 word;
};

// Replaces an element by `combine(element, value)`.
template <class T, class Combine>
KILN_INLINE void update(T* data, i64 offset, T value, Combine combine) {
  Swappable<T> seen{data[offset]};
  while (true) {
    const auto expected = seen.word;
    const Swappable<T> next{combine(seen.element, value)};
    if (next.word == expected) return;
    seen.word = atomicCAS(reinterpret_cast<decltype(seen.word)*>(data + offset), expected, next.word);
    if (seen.word == expected) return;
  }
}
