// The normalisations among the operations of rows.h.

// A power of two that brings the squares of a row into range, given the sum of its magnitudes. Tiny squares
// matter only beside a tiny epsilon.
KILN_INLINE Real unit_for(Real size, Real epsilon) {
  constexpr bool is_double = sizeof(Real) == 8;
  constexpr Real large = is_double ? 0x1p480 : 0x1p50;
  constexpr Real small = is_double ? 0x1p-160 : 0x1p-20;
  constexpr Real step = is_double ? 0x1p560 : 0x1p70;
  return size > large ? 1 / step : size < small && epsilon < small * small ? step : 1;
}

// Layer norm, or RMS norm, which takes no mean away. The second pass measures from the first one's mean, in
// the unit that the scale holds meanwhile, and corrects that mean for its rounding.
template <bool is_centred>
struct Norm : Forward {
  static constexpr int passes = 2;

  template <class T>
  static KILN_INLINE T normalized(const Element<T>& e, const State& state) {
    if (!is_centred) return e.x * state.scale;
    return fused(e.x - state.shift, spread<T>(state.scale), spread<T>(-state.rest));
  }

  template <int pass, class T>
  static KILN_INLINE PairOf<T> add(PairOf<T> totals, const Element<T>& e, const State& state) {
    if (pass == 0) return {is_centred ? totals.first + e.x : T{}, totals.second + magnitude(e.x)};
    const T distance = (is_centred ? e.x - state.shift : e.x) * state.scale;
    return {is_centred ? totals.first + distance : T{}, fused(distance, distance, totals.second)};
  }
  template <int pass>
  static KILN_INLINE void conclude(const Context& context, State& state, Terms totals, Real count) {
    const Real epsilon = context.KILN_EPSILON;
    const Real mean = is_centred ? totals.first / count : 0;
    if (pass == 0) {
      state.shift = mean;
      state.scale = unit_for(totals.second, epsilon);
      return;
    }
    const Real unit = state.scale;
    const Real variance = fused(-mean, mean, totals.second / count);
    // A constant row leaves only epsilon, which a small unit could round to nothing.
    const bool is_constant = variance <= 0;
    state.scale =
        (is_constant ? 1 : unit) / sqrt(is_constant ? epsilon : fused(epsilon * unit, unit, variance));
    if (!is_centred) return;
    const Real correction = mean / unit;
    const Real corrected = state.shift + correction;
    state.rest = (correction - (corrected - state.shift)) * state.scale;
    state.shift = corrected;
  }
  template <class T>
  static KILN_INLINE T result(const Element<T>& e, const State& state) {
    const T value = normalized(e, state);
    if (has_weight) return has_bias ? fused(value, e.weight, e.bias) : value * e.weight;
    return has_bias ? value + e.bias : value;
  }
  static KILN_INLINE void finish(const Arguments& args, i64 row, i64, i64, const State& state) {
    if (!gives_moments) return;
    store(args.context.KILN_MOMENTS, 2 * row, state.shift);
    store(args.context.KILN_MOMENTS, 2 * row + 1, state.scale);
  }
};

// The row is at hand, so its moments are found again instead of being saved by the forward kernel.
template <bool is_centred>
struct NormBackward : Norm<is_centred> {
  using Base = Norm<is_centred>;
  static constexpr int passes = 3;
  static constexpr bool has_grad = true;
  static constexpr int parameter_sums = !has_weight ? 0 : is_centred ? 2 : 1;

  template <class T>
  static KILN_INLINE T weighted_grad(const Element<T>& e) {
    return has_weight ? e.grad * e.weight : e.grad;
  }
  template <int pass, class T>
  static KILN_INLINE PairOf<T> add(PairOf<T> totals, const Element<T>& e, const State& state) {
    if (pass < 2) return Base::template add<pass>(totals, e, state);
    const T grad = weighted_grad(e);
    return {is_centred ? totals.first + grad : T{}, fused(grad, Base::normalized(e, state), totals.second)};
  }
  template <int pass>
  static KILN_INLINE void conclude(const Context& context, State& state, Terms totals, Real count) {
    if (pass < 2) Base::template conclude<pass>(context, state, totals, count);
    if (pass == 2) state.sums = {totals.first / count, totals.second / count};
  }
  template <class T>
  static KILN_INLINE T result(const Element<T>& e, const State& state) {
    const T grad = is_centred ? weighted_grad(e) - state.sums.first : weighted_grad(e);
    return fused(Base::normalized(e, state), spread<T>(-state.sums.second), grad) * state.scale;
  }
};
