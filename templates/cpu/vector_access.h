// Whole vectors of sums, read from and written to any element type, and transposed. No address needs to be
// aligned.
#include "cpu/vectors.h"

template <class T, int count = lanes>
struct VectorOf {
  typedef T Type __attribute__((vector_size(count * sizeof(T))));
};
// As many of `T` as a vector has sums.
template <class T, int count = lanes>
using Lanes = typename VectorOf<T, count>::Type;

template <class A, class B>
constexpr bool is_same_type = false;
template <class A>
constexpr bool is_same_type<A, A> = true;

template <class V>
KILN_INLINE void put_bytes(void* to, V value) {
  __builtin_memcpy(to, &value, sizeof value);
}

// Subtracting zero changes nothing, where adding it would change -0.
KILN_INLINE Vector broadcast(Sum x) { return x - Vector{}; }

template <int count>
KILN_INLINE Lanes<f32, count> widen_f16(Lanes<i16, count> x) {
#ifdef __AVX512F__
  if constexpr (count == 16) return __builtin_ia32_vcvtph2ps512_mask(x, Lanes<f32, count>{}, -1, 4);
#endif
#ifdef __F16C__
  if constexpr (count == 8) return __builtin_ia32_vcvtph2ps256(x);
#endif
  Lanes<f32, count> result;
  for (int i = 0; i < count; ++i) result[i] = half_to_float(x[i]);
  return result;
}

template <int count>
KILN_INLINE Lanes<i16, count> narrow_f16(Lanes<f32, count> x) {
#ifdef __AVX512F__
  if constexpr (count == 16) return __builtin_ia32_vcvtps2ph512_mask(x, 0, Lanes<i16, count>{}, -1);
#endif
#ifdef __F16C__
  if constexpr (count == 8) return __builtin_ia32_vcvtps2ph256(x, 0);
#endif
  Lanes<i16, count> result;
  for (int i = 0; i < count; ++i) result[i] = float_to_half(x[i]);
  return result;
}

template <int count>
KILN_INLINE Lanes<f32, count> widen_bf16(Lanes<i16, count> x) {
  using Floats = Lanes<f32, count>;
  // g++ would widen the two halves apart.
#if defined(__AVX512F__) && !defined(__clang__)
  if constexpr (count == 16) return Floats(__builtin_ia32_pmovzxwd512_mask(x, Lanes<i32, count>{}, -1) << 16);
#endif
#if defined(__AVX2__) && !defined(__clang__)
  if constexpr (count == 8) return Floats(__builtin_ia32_pmovzxwd256(x) << 16);
#endif
  return Floats(__builtin_convertvector(Lanes<u16, count>(x), Lanes<u32, count>) << 16);
}

template <int count>
KILN_INLINE Lanes<u16, count> narrow_bf16(Lanes<f32, count> x) {
  using Words = Lanes<u32, count>;
  const Words bits = Words(x);
  const Words rounded = (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
  const Words is_nan = Words(x != x);
  return __builtin_convertvector((rounded & ~is_nan) | (is_nan & 0x7fc0), Lanes<u16, count>);
}

template <class T, int count = lanes>
KILN_INLINE Vector load_vector(const T* from) {
  if constexpr (is_same_type<T, f16>) {
    return widen_f16<count>(vector_at<Lanes<i16, count>>(from));
  } else if constexpr (is_same_type<T, bf16>) {
    return widen_bf16<count>(vector_at<Lanes<i16, count>>(from));
  } else {
    return __builtin_convertvector(vector_at<Lanes<T>>(from), Vector);
  }
}

// Rounds as `store` does.
template <class T, int count = lanes>
KILN_INLINE void store_vector(T* to, Lanes<Sum, count> value) {
  if constexpr (is_same_type<T, f16>) {
    put_bytes(to, narrow_f16<count>(value));
  } else if constexpr (is_same_type<T, bf16>) {
    put_bytes(to, narrow_bf16<count>(value));
  } else {
    put_bytes(to, __builtin_convertvector(value, Lanes<T>));
  }
}

// The first `count` lanes, from elements that are `step` apart. The other lanes are zero.
template <class T>
__attribute__((noinline)) static Vector load_some(const T* from, i64 count, i64 step = 1) {
  T some[lanes] = {};
  for (int i = 0; i < lanes && i < count; ++i) some[i] = from[i * step];
  return load_vector(some);
}

template <class T>
__attribute__((noinline)) static void store_some(T* to, Vector value, i64 count) {
  T all[lanes];
  store_vector(all, value);
  for (int i = 0; i < lanes && i < count; ++i) to[i] = all[i];
}

// The lanes of `a` and `b`, numbered in one row, that `Order::source` names for each lane of the result.
template <class Order, int... done>
KILN_INLINE Vector shuffled(Vector a, Vector b) {
  if constexpr (sizeof...(done) < lanes) {
    return shuffled<Order, done..., sizeof...(done)>(a, b);
  } else {
#ifdef __clang__
    return __builtin_shufflevector(a, b, Order::source(done)...);
#else
    return __builtin_shuffle(a, b, decltype(a < b){Order::source(done)...});
#endif
  }
}

// The even blocks of two vectors in turn, or the odd ones. Single 32-bit lanes come from the low or the high
// half of each four instead, since that is one instruction.
template <int size, bool is_odd>
struct Blocks {
  static constexpr int source(int i) {
    if (size == 1 && sizeof(Sum) == 4) return i % 2 * lanes + i / 4 * 4 + i % 4 / 2 + 2 * is_odd;
    return i / size % 2 * lanes + i / (2 * size) * (2 * size) + i % size + size * is_odd;
  }
};

template <int size = 1>
KILN_INLINE void transpose(Vector (&rows)[lanes]) {
  KILN_UNROLL
  for (int pair = 0; pair < lanes / 2; ++pair) {
    const int i = pair / size * 2 * size + pair % size;
    const Vector a = rows[i];
    const Vector b = rows[i + size];
    rows[i] = shuffled<Blocks<size, false>>(a, b);
    rows[i + size] = shuffled<Blocks<size, true>>(a, b);
  }
  if constexpr (size == 2 && sizeof(Sum) == 4) {
    KILN_UNROLL
    for (int i = 0; i < lanes; i += 4) {
      const Vector second = rows[i + 2];
      rows[i + 2] = rows[i + 1];
      rows[i + 1] = second;
    }
  }
  if constexpr (2 * size < lanes) transpose<2 * size>(rows);
}

template <int size>
struct Swapped {
  static constexpr int source(int i) { return i ^ size; }
};

// Adds the lanes pairwise.
template <int size = lanes / 2>
KILN_INLINE Sum sum_of_lanes(Vector x) {
  if constexpr (size == 0) {
    return x[0];
  } else {
    return sum_of_lanes<size / 2>(x + shuffled<Swapped<size>>(x, x));
  }
}
