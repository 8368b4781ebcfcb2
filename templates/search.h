// Binary search in a row that is sorted as `sort` sorts: NaN is greatest.

template <class V>
KILN_INLINE bool sorts_before(V a, V b) {
  return !(a >= b) & (a == a);
}

// How many of the `length` elements from `first` on come before the value; with `right`, equal ones do.
template <class T>
KILN_INLINE i64 insertion_point(const T* sorted, i64 first, i64 length, Value<T> value, bool right) {
  const auto is_before = [&](i64 position) -> i64 {
    const Value<T> element = load(sorted, first + position);
    return right ? !sorts_before(value, element) : sorts_before(element, value);
  };
  if (length == 0) return 0;
  // Arithmetic, since a branch on the comparison would be mispredicted half of the time.
  i64 low = 0;
  for (i64 left = length; left > 1; left -= left / 2) low += left / 2 & -is_before(low + left / 2);
  return low + is_before(low);
}
