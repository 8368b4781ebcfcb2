// The tensor-core instructions of sm_80 and later, for both half types.
//
// A warp multiplies 16 x 16 elements by 16 x 8. Of the 16 x 8 sums, lane l holds columns 2 (l % 4) and the
// next, first in row l / 4 and then eight rows below.

// Four squares of 8 x 8 elements. In each, lane l holds two neighbours, placed as its sums are.
struct Squares {
  u32 words[4];
};

KILN_INLINE u32 shared_address(const void* pointer) { return u32(__cvta_generic_to_shared(pointer)); }

// Lane l gives the address of row l % 8 of square l / 8.
KILN_INLINE Squares load_squares(u32 address) {
  Squares s;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(s.words[0]), "=r"(s.words[1]), "=r"(s.words[2]), "=r"(s.words[3])
               : "r"(address)
               : "memory");
  return s;
}
KILN_INLINE Squares load_transposed_squares(u32 address) {
  Squares s;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(s.words[0]), "=r"(s.words[1]), "=r"(s.words[2]), "=r"(s.words[3])
               : "r"(address)
               : "memory");
  return s;
}

// `multiply_add` takes the left factor's squares column by column, and the right factor's two transposed.
#define X(Type, name)                                                                              \
  KILN_INLINE void multiply_add(Type, f32(&sums)[4], const Squares& left, u32 upper, u32 lower) {  \
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." name "." name                            \
                 ".f32 "                                                                           \
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                 \
                 : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])                      \
                 : "r"(left.words[0]), "r"(left.words[1]), "r"(left.words[2]), "r"(left.words[3]), \
                   "r"(upper), "r"(lower));                                                        \
  }                                                                                                \
  KILN_INLINE u32 narrow_pair(Type, f32 first, f32 second) {                                       \
    u32 pair;                                                                                      \
    asm("cvt.rn." name "x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));               \
    return pair;                                                                                   \
  }
X(f16, "f16")
X(bf16, "bf16")
#undef X

// Starts to copy 16 aligned bytes, or to fill them with zeros, in which case `from` is not read.
KILN_INLINE void start_copy(void* to, const void* from, bool exists) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)),
               "l"(__cvta_generic_to_global(from)), "r"(exists ? 16 : 0)
               : "memory");
}

// Afterwards the whole block sees what any thread copied, and has finished what it read before.
KILN_INLINE void finish_copies() {
  asm volatile("cp.async.wait_all;" ::: "memory");
  __syncthreads();
}

// Within two units in the last place, and zero for what would be subnormal.
KILN_INLINE f32 quick_exp2(f32 x) {
  f32 result;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}
