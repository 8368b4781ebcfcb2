// The types of a template that multiplies elements of its tables and sums the products.

template <class T>
KILN_INLINE T element_of(T* data) {
  return *data;
}
using Element = decltype(element_of(Context::t0));

// Narrow integers are summed in 32 bits. Unsigned sums wrap, and leave the low bits that signed ones would.
template <class T>
struct SumOf {
  using Type = u32;
};
template <>
struct SumOf<i64> {
  using Type = u64;
};
template <>
struct SumOf<f32> {
  using Type = f32;
};
template <>
struct SumOf<f64> {
  using Type = f64;
};
using Sum = SumOf<Value<Element>>::Type;
