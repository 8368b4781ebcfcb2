// Integers that order as the elements of the first table do. The platform's template supplies `bits_of`.

template <bool is_wide>
struct KeyOf {
  using Type = i32;
};
template <>
struct KeyOf<true> {
  using Type = i64;
};
using Key = KeyOf<sizeof(*Context::t0) == 8>::Type;

constexpr Key greatest_key = Key(~u64(0) >> (65 - 8 * sizeof(Key)));

// The two zeros get one key, and every NaN the greatest.
KILN_INLINE Key key_of_float(Key bits, bool is_nan) {
  const Key magnitude = bits & greatest_key;
  return is_nan ? greatest_key : bits < 0 ? -magnitude : magnitude;
}

template <class T>
KILN_INLINE Key ascending_key(T x) {
  return Key(x);
}
KILN_INLINE Key ascending_key(f32 x) { return key_of_float(i32(to_bits(x)), x != x); }
KILN_INLINE Key ascending_key(f64 x) { return key_of_float(Key(bits_of(x)), x != x); }

template <class Arguments>
KILN_INLINE Key key_at(const Arguments& args, i64 offset) {
  return ascending_key(load(args.context.t0, offset)) ^ -Key(args.descending);
}

KILN_INLINE i64 divide_up(i64 a, i64 b) { return (a + b - 1) / b; }
