// The loop of every elementwise kernel. It takes copies, which no store can change, so they stay in
// registers.

#ifdef KILN_HAS_EFFECTS
#define KILN_ELEMENT_LOOP
#else
#define KILN_ELEMENT_LOOP KILN_INDEPENDENT
#endif

#if defined(KILN_HAS_F16) && defined(__F16C__)
#include "cpu/map_run_f16.h"
#else
KILN_INLINE void map_run(const Context context, const Pointers pointers, const Strides strides,
                         const Offsets start, i64 length, u32& fault) {
  KILN_ELEMENT_LOOP
  for (i64 i = 0; i < length; ++i) {
    const Offsets at = along_run(start, strides, i);
    write(pointers, at, apply(read(pointers, at), context, fault));
  }
}
#endif
