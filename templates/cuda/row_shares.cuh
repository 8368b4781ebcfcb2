// How a group of threads holds a row, or a chunk of a long one, in registers.
#include "cuda/loops.cuh"
#include "row_terms.h"

constexpr int pack = 16 / sizeof(KILN_ROW_ELEMENT);

// One thread's part of a chunk. Element `i` of pack `p` is at position `first + p * stride + i * gap` of the
// row. That depends on the row's length but on no address, so the order of a sum does not either.
struct Share {
  i64 first;
  int stride;
  int gap;
  // Those that exist come first.
  int count;
};

// The same number. Offsets and conditions made from it are made where they are used, instead of once for all
// uses, when they would take more registers than the row.
KILN_INLINE int opaque(int x) {
  asm volatile("" : "+r"(x));
  return x;
}

template <class Type>
struct Packed {
  using Item = Type;
  static constexpr int bytes = sizeof(Type) * pack;
  using Bits = decltype(Word<(bytes < 16 ? bytes : 16)>::bits);
  static constexpr int size = bytes / sizeof(Bits);

  union {
    Bits words[size];
    Type items[pack];
  };

  KILN_INLINE Value<Type> get(int i) const { return widen(items[i]); }
  KILN_INLINE void set(int i, Value<Type> value) { items[i] = narrow<Type>(value); }
};

template <class Type>
KILN_INLINE bool is_aligned(const Type* data) {
  return reinterpret_cast<u64>(data) % sizeof(typename Packed<Type>::Bits) == 0;
}

// The first `count` elements, and zeros. With `is_wide`, they are aligned neighbours that fill whole packs.
// Nothing is converted here, since that would wait for the load.
template <int n, class Type>
KILN_INLINE void load_packs(Packed<Type>* to, const Type* data, i64 stride, i64 gap, int count,
                            bool is_wide) {
  using Bits = typename Packed<Type>::Bits;
  if (is_wide) {
    KILN_UNROLL
    for (int p = 0; p < n; ++p) {
      KILN_UNROLL
      for (int w = 0; w < Packed<Type>::size; ++w) {
        to[p].words[w] = {};
        if (p * pack < count) to[p].words[w] = reinterpret_cast<const Bits*>(data + p * stride)[w];
      }
    }
    return;
  }
  KILN_UNROLL
  for (int p = 0; p < n; ++p) {
    const Type* item = data + p * stride;
    KILN_UNROLL
    for (int i = 0; i < pack; ++i, item += gap) to[p].items[i] = p * pack + i < count ? *item : Type();
  }
}

template <class Type>
KILN_INLINE Packed<Type> load_one_pack(const Type* data, i64 gap, int count, bool is_wide) {
  Packed<Type> packed;
  load_packs<1>(&packed, data, 0, gap, count, is_wide);
  return packed;
}

template <class Bits>
KILN_INLINE void store_bits(Bits* place, Bits bits) {
  *place = bits;
}
// The compiler would take an assignment apart, to share a piece of it with the stores of single elements.
KILN_INLINE void store_bits(uint4* place, uint4 bits) {
  asm volatile("st.v4.b32 [%0], {%1, %2, %3, %4};" ::"l"(place), "r"(bits.x), "r"(bits.y), "r"(bits.z),
               "r"(bits.w)
               : "memory");
}

// `count` is positive.
template <class Type>
KILN_INLINE void store_one_pack(Type* data, i64 gap, int count, bool is_wide, const Packed<Type>& packed) {
  if (is_wide) {
    KILN_UNROLL
    for (int w = 0; w < Packed<Type>::size; ++w)
      store_bits(reinterpret_cast<typename Packed<Type>::Bits*>(data) + w, packed.words[w]);
    return;
  }
  KILN_UNROLL
  for (int i = 0; i < pack; ++i, data += gap) {
    if (i < count) *data = packed.items[i];
  }
}
