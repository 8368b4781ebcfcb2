// One column of one bag of embeddings. The bag's members are `rows[begin]` to `rows[end - 1]`, of which a
// negative one is left out. `column` is an offset in the weight.

template <class T>
KILN_INLINE f64 bag_sum(const T* weight, i64 row_stride, i64 column, const i64* rows, i64 begin, i64 end,
                        const f64* scales) {
  f64 sum = 0;
  for (i64 i = begin; i < end; ++i) {
    if (rows[i] >= 0) sum += scales[i] * load(weight, rows[i] * row_stride + column);
  }
  return sum;
}

// The first row that has the greatest element, where NaN is greatest; -1 if there is none.
template <class T>
KILN_INLINE i64 bag_winner(const T* weight, i64 row_stride, i64 column, const i64* rows, i64 begin, i64 end) {
  i64 winner = -1;
  Value<T> greatest = 0;
  for (i64 i = begin; i < end; ++i) {
    if (rows[i] < 0) continue;
    const Value<T> value = load(weight, rows[i] * row_stride + column);
    if (winner < 0 || (greatest == greatest && !(value <= greatest))) {
      winner = rows[i];
      greatest = value;
    }
  }
  return winner;
}
