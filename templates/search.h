// Binary search in a row that is sorted as `sort` sorts: NaN is greatest.

template <class V>
KILN_INLINE bool sorts_before(V a, V b) {
  return a < b || (b != b && a == a);
}

// How many of the `length` elements from `first` on come before the value; with `right`, equal ones do.
template <class T>
KILN_INLINE i64 insertion_point(const T* sorted, i64 first, i64 length, Value<T> value, bool right) {
  i64 low = 0;
  i64 high = length;
  while (low < high) {
    const i64 middle = low + (high - low) / 2;
    const Value<T> element = load(sorted, first + middle);
    const bool is_before = right ? !sorts_before(value, element) : sorts_before(element, value);
    low = is_before ? middle + 1 : low;
    high = is_before ? high : middle;
  }
  return low;
}
