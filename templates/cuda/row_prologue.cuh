// Computes a thread's share of a row by an elementwise recipe.

struct Counted {
  i64 first;
  i64 gap;

  KILN_INLINE i64 get(int i) const { return first + i * gap; }
};

KILN_INLINE Counted fetch(Counter, i64 offset, i64 gap, int, bool) { return {offset, gap}; }

template <class Type>
KILN_INLINE Packed<Type> fetch(const Type* data, i64 offset, i64 gap, int count, bool is_packed) {
  return load_one_pack(data + offset, gap, count, is_packed && gap == 1 && is_aligned(data + offset));
}

// The same number, which no compiler can contract with a later addition, as if it had been through memory.
KILN_INLINE f32 settled(f32 x) {
  asm("add.rn.f32 %0, %0, 0f80000000;" : "+f"(x));
  return x;
}
KILN_INLINE f64 settled(f64 x) {
  asm("add.rn.f64 %0, %0, 0d8000000000000000;" : "+d"(x));
  return x;
}

// With `keeps`, the elements also go to KILN_INPUT, from which later sweeps over a long row read them.
template <int packs>
KILN_INLINE void run_prologue(const Arguments& args, i64 row, const Share& share, bool keeps,
                              Packed<KILN_ROW_ELEMENT>* x) {
  const Context& context = args.context;
  const Pointers pointers = KILN_POINTERS;
  const Strides strides = prologue_strides(args);
  u32 fault = 0;
  KILN_UNROLL
  for (int p = 0; p < packs; ++p) {
    const int count = share.count - p * pack;
    if (count <= 0) continue;
    const i64 position = share.first + p * share.stride;
    Offsets at = advance(prologue_row(args, row), strides, position);
    at.y0 = row * args.length + position;
#define X(name, Type, access) \
  const auto name = fetch(pointers.name, at.name, strides.name * opaque(share.gap), count, args.is_packed);
    KILN_INPUTS(X)
#undef X
#define X(name, Type, access) Packed<Type> name{};
    KILN_OUTPUTS(X)
#undef X
    KILN_UNROLL
    for (int i = 0; i < pack; ++i) {
      if (i >= count) continue;
#define X(name, Type, access) name.get(i),
      Outputs out = apply({KILN_INPUTS(X)}, context, fault);
#undef X
      out.y0 = settled(out.y0);
#define X(name, Type, access) name.set(i, out.name);
      KILN_OUTPUTS(X)
#undef X
    }
    x[p] = y0;
    bool stores = keeps;
#define X(name, Type, access)                                                                         \
  if (stores) {                                                                                       \
    store_one_pack(pointers.name + at.name, strides.name * opaque(share.gap), count,                  \
                   args.is_packed && strides.name == 1 && is_aligned(pointers.name + at.name), name); \
  }                                                                                                   \
  stores = true;
    KILN_OUTPUTS(X)
#undef X
  }
  report(context, fault);
}
