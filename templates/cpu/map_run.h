// The loop of every elementwise kernel. It takes copies, which no store can change, so they stay in
// registers.
KILN_INLINE void map_run(const Context context, const Pointers pointers, const Strides strides,
                         const Offsets start, i64 length, u32& fault) {
#ifndef KILN_HAS_EFFECTS
  KILN_INDEPENDENT
#endif
  for (i64 i = 0; i < length; ++i) {
    const Offsets at = along_run(start, strides, i);
    write(pointers, at, apply(read(pointers, at), context, fault));
  }
}
