// Scatters that combine a value with the element that is there. Elements have four or eight bytes.

struct Multiply {
  KILN_INLINE i32 operator()(i32 a, i32 b) const { return wrapping_mul(a, b); }
  KILN_INLINE i64 operator()(i64 a, i64 b) const { return wrapping_mul(a, b); }
  KILN_INLINE f64 operator()(f64 a, f64 b) const { return a * b; }
};

// NaN wins in both of these. Tested apart, it leaves a comparison that needs no branch.
struct KeepGreater {
  template <class T>
  KILN_INLINE T operator()(T a, T b) const {
    if (b != b) return b;
    return a < b ? b : a;
  }
};

struct KeepSmaller {
  template <class T>
  KILN_INLINE T operator()(T a, T b) const {
    if (b != b) return b;
    return b < a ? b : a;
  }
};

// Returns `is_valid`, without which no memory is touched.
template <class Combine, class T>
KILN_INLINE bool combine_at(T* data, i64 offset, T value, bool is_valid) {
  if (is_valid) update(data, offset, value, Combine());
  return is_valid;
}
