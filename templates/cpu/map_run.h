// The loop of every elementwise kernel. It takes copies, which no store can change, so they stay in
// registers.
#include "cpu/halves.h"

#ifdef KILN_HAS_EFFECTS
#define KILN_ELEMENT_LOOP
#else
#define KILN_ELEMENT_LOOP KILN_INDEPENDENT
#endif

// With `is_flat` every operand is dense, whatever the variant says.
template <bool is_flat>
KILN_INLINE Offsets ahead(Offsets at, const Strides& strides, i64 steps) {
  if (!is_flat) return along_run(at, strides, steps);
#define X(name, Type, access) at.name += steps;
  KILN_OPERANDS(X)
#undef X
  return at;
}

// `length` is at least 1.
template <bool is_flat = false>
KILN_INLINE void map_run(const Context context, const Pointers pointers, const Strides strides,
                         const Offsets start, i64 length, u32& fault) {
  constexpr int block_size = 256;
#define X(name, Type, access) \
  HalfBlock<Type, is_flat || access == dense || access == transposed, block_size> name;
  KILN_OPERANDS(X)
#undef X
  // Only the uniform ones are used, which the compiler would read again after each store.
  const Inputs fixed = read(pointers, start);
  i64 done = 0;
  do {
    const i64 count = buffers_halves ? smaller<i64>(block_size, length - done) : length;
    const Offsets first = ahead<is_flat>(start, strides, done);
#define X(name, Type, access) name.fetch(pointers.name, first.name, count);
    KILN_INPUTS(X)
#undef X
    KILN_ELEMENT_LOOP
    for (i64 i = 0; i < count; ++i) {
      const Offsets at = ahead<is_flat>(first, strides, i);
#define X(name, Type, access) \
  access == uniform && !is_flat ? fixed.name : name.get(pointers.name, at.name, i),
      const Outputs out = apply({KILN_INPUTS(X)}, context, fault);
#undef X
#define X(name, Type, access) name.put(pointers.name, at.name, i, out.name);
      KILN_OUTPUTS(X)
#undef X
    }
#define X(name, Type, access) name.flush(pointers.name, first.name, count);
    KILN_OUTPUTS(X)
#undef X
    done += count;
  } while (buffers_halves && done < length);
}
