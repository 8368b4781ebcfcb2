// The random bits of an expression. They are those of `philox` and `random_below`, on every platform.

#if defined(KILN_LIBMVEC) && defined(__AVX2__)

// g++ spends most of a vectorised Philox on shuffles. So loops call the vector forms below, as they call
// libmvec's.
__attribute__((simd("notinbranch"), const)) i32 random_word(i64 seed, i64 offset, i64 index,
                                                            i32 word) noexcept asm("kiln_word");
i32 scalar_word(i64 seed, i64 offset, i64 index, i32 word) asm("kiln_word");
i32 scalar_word(i64 seed, i64 offset, i64 index, i32 word) { return philox(seed, offset, index, word); }

// A lane has 64 bits, of which a word is the low half.
template <class Wide>
struct PhiloxLanes {
  Wide c0, c1, c2, c3, k0, k1;

  KILN_INLINE PhiloxLanes(Wide seed, Wide offset, Wide index)
      : c0(index), c1(index >> 32), c2(offset), c3(offset >> 32), k0(seed), k1(seed >> 32) {}

  template <class Multiply>
  KILN_INLINE void round(Multiply low_product) {
    const Wide p0 = low_product(c0, Wide{} + 0xD2511F53);
    const Wide p1 = low_product(c2, Wide{} + 0xCD9E8D57);
    c0 = (p1 >> 32) ^ (c1 ^ k0);
    c1 = p1;
    c2 = (p0 >> 32) ^ (c3 ^ k1);
    c3 = p0;
    k0 += 0x9E3779B9;
    k1 += 0xBB67AE85;
  }

  KILN_INLINE Wide word(i32 which) const { return which == 0 ? c0 : which == 1 ? c1 : which == 2 ? c2 : c3; }
};

// The two halves take turns, since each round waits for the last. All lanes ask for the same word.
template <class Words, class Wide, class Multiply>
KILN_INLINE Words vector_word(PhiloxLanes<Wide> first, PhiloxLanes<Wide> second, Words word,
                              Multiply low_product) {
  KILN_UNROLL
  for (int round = 0; round < 10; ++round) {
    first.round(low_product);
    second.round(low_product);
  }
  Words low_halves;
  KILN_UNROLL
  for (int i = 0; i < int(sizeof(Words) / 4); ++i) low_halves[i] = 2 * i;
  return __builtin_shuffle(Words(first.word(word[0])), Words(second.word(word[0])), low_halves);
}

// `prefix` is that of x86's ABI for vector functions, which passes each 64-bit argument in two registers.
#define KILN_VECTOR_WORD(prefix, bytes, product)                                                             \
  namespace prefix {                                                                                         \
  using Wide = u64 __attribute__((vector_size(bytes)));                                                      \
  using Signed = i64 __attribute__((vector_size(bytes)));                                                    \
  using Words = i32 __attribute__((vector_size(bytes)));                                                     \
  Words word(Wide, Wide, Wide, Wide, Wide, Wide, Words) asm("_ZGV" #prefix "vvvv_kiln_word");                \
  Words word(Wide seed0, Wide seed1, Wide offset0, Wide offset1, Wide index0, Wide index1, Words which) {    \
    const auto low_product = [](Wide x, Wide y) KILN_LAMBDA {                                                \
      const Words a = Words(x), b = Words(y);                                                                \
      return Wide(product);                                                                                  \
    };                                                                                                       \
    return vector_word<Words, Wide>({seed0, offset0, index0}, {seed1, offset1, index1}, which, low_product); \
  }                                                                                                          \
  }
KILN_VECTOR_WORD(bN4, 16, __builtin_ia32_pmuludq128(a, b))
KILN_VECTOR_WORD(cN4, 16, __builtin_ia32_pmuludq128(a, b))
KILN_VECTOR_WORD(dN8, 32, __builtin_ia32_pmuludq256(a, b))
#ifdef __AVX512F__
KILN_VECTOR_WORD(eN16, 64, __builtin_ia32_pmuludq512_mask(a, b, Signed{}, 0xff))
#endif

// Vectors have no 128-bit product. Without its lowest part, the quotient is at most four too small.
KILN_INLINE i64 random_integer(i32 high, i32 low, i64 range) {
  const u64 inverse = ~u64(0) / u64(range);
  const u64 quotient = u32(high) * (inverse >> 32) + (u32(high) * (inverse & 0xffffffff) >> 32) +
                       (u32(low) * (inverse >> 32) >> 32);
  u64 rest = (u64(u32(high)) << 32 | u32(low)) - quotient * u64(range);
  KILN_UNROLL
  for (int i = 0; i < 4; ++i) rest -= rest < u64(range) ? 0 : u64(range);
  return rest;
}

#else

KILN_INLINE i32 random_word(i64 seed, i64 offset, i64 index, i32 word) {
  return philox(seed, offset, index, word);
}
KILN_INLINE i64 random_integer(i32 high, i32 low, i64 range) { return random_below(high, low, range); }

#endif
