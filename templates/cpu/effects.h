// For kernels that write to tables. Two elements may write to one place, so the loop must keep its order.
#define KILN_HAS_EFFECTS

// Not atomic: such a kernel runs on one thread, which also fixes the order of the sum.
template <class T>
KILN_INLINE void accumulate(T* data, i64 offset, Value<T> value) {
  store(data, offset, Value<T>(load(data, offset) + value));
}

// Replaces an element by `combine(element, value)`.
template <class T, class Combine>
KILN_INLINE void update(T* data, i64 offset, T value, Combine combine) {
  data[offset] = combine(data[offset], value);
}
