// Operations that need totals of a whole row before they can write it. The tensors are contiguous and read as
// [outer, length, inner], and a row runs along the middle axis.
//
// An operation makes `passes` passes. Each adds up the `terms` of the row's elements, and `conclude` keeps
// what is needed of those totals in the row's `State`. Then `result` gives each output. A platform's template
// holds the row in registers or in the cache meanwhile.

#include "arguments/rows.h"

// The tables. One that an operation does not have is the input again.
#define KILN_INPUT t0
#define KILN_OUTPUT t1
#define KILN_GRAD t2
#define KILN_WEIGHT t3
#define KILN_BIAS t4
#define KILN_MOMENTS t5

using Real = decltype(Context::n0);

using Arguments = WithContext<RowArguments>;

struct Element {
  Real x;
  Real grad;
  i64 position;
};

template <class T>
struct PairOf {
  T first;
  T second;
};
using Terms = PairOf<Real>;

struct State {
  // The greatest element, or the mean.
  Real shift;
  Real scale;
  Terms sums;
  // What the mean lost when it was rounded, times the scale.
  Real rest;
};

struct Forward {
  static constexpr bool has_grad = false;
  // The first pass finds the greatest of its first terms instead of their sum.
  static constexpr bool starts_with_max = false;
  // A result is the last pass's first term times the scale, so that term may be kept instead of made again.
  static constexpr bool scales_terms = false;
  static constexpr bool saves_moments = gives_moments;
};

struct Backward : Forward {
  static constexpr bool has_grad = true;
};

// A NaN need not win the first pass: it makes the sum NaN.
struct Softmax : Forward {
  static constexpr int passes = 2;
  static constexpr bool starts_with_max = true;
  static constexpr bool scales_terms = true;

  template <int pass>
  static KILN_INLINE Terms terms(const Context&, const Element& e, const State& state) {
    return {pass == 0 ? e.x : exp(e.x - state.shift)};
  }
  template <int pass>
  static KILN_INLINE void conclude(const Context&, State& state, Terms totals, Real) {
    if (pass == 0) state.shift = totals.first;
    if (pass == 1) state.scale = 1 / totals.first;
  }
  static KILN_INLINE Real result(const Context&, const Element& e, const State& state) {
    return exp(e.x - state.shift) * state.scale;
  }
};

// Attention's: a row that is all -inf gives zeros instead of NaN.
struct MaskedSoftmax : Softmax {
  template <int pass>
  static KILN_INLINE void conclude(const Context&, State& state, Terms totals, Real) {
    if (pass == 0) state.shift = totals.first == -infinity() ? 0 : totals.first;
    if (pass == 1) state.scale = totals.first == 0 ? 0 : 1 / totals.first;
  }
};

struct LogSoftmax : Softmax {
  static constexpr bool scales_terms = false;

  template <int pass>
  static KILN_INLINE void conclude(const Context&, State& state, Terms totals, Real) {
    if (pass == 0) state.shift = totals.first;
    if (pass == 1) state.sums.first = log(totals.first);
  }
  // In this order, since a large shift would absorb the logarithm.
  static KILN_INLINE Real result(const Context&, const Element& e, const State& state) {
    return (e.x - state.shift) - state.sums.first;
  }
};

// In these two, `x` is the forward result.
struct SoftmaxBackward : Backward {
  static constexpr int passes = 1;

  template <int pass>
  static KILN_INLINE Terms terms(const Context&, const Element& e, const State&) {
    return {e.grad * e.x};
  }
  template <int pass>
  static KILN_INLINE void conclude(const Context&, State& state, Terms totals, Real) {
    state.sums = totals;
  }
  static KILN_INLINE Real result(const Context&, const Element& e, const State& state) {
    return e.x * (e.grad - state.sums.first);
  }
};

struct LogSoftmaxBackward : SoftmaxBackward {
  template <int pass>
  static KILN_INLINE Terms terms(const Context&, const Element& e, const State&) {
    return {e.grad};
  }
  static KILN_INLINE Real result(const Context&, const Element& e, const State& state) {
    return e.grad - exp(e.x) * state.sums.first;
  }
};

// A power of two that brings the squares of a row into range, given the sum of its magnitudes. Tiny squares
// matter only beside a tiny epsilon.
KILN_INLINE Real unit_for(Real size, Real epsilon) {
  constexpr bool is_double = sizeof(Real) == 8;
  constexpr Real large = is_double ? 0x1p480 : 0x1p50;
  constexpr Real small = is_double ? 0x1p-160 : 0x1p-20;
  constexpr Real step = is_double ? 0x1p560 : 0x1p70;
  return size > large ? 1 / step : size < small && epsilon < small * small ? step : 1;
}

// Layer norm, or RMS norm, which takes no mean away. The number is epsilon. The second pass measures from the
// first one's mean, in the unit that the scale holds meanwhile, and corrects that mean for its rounding.
template <bool is_centred>
struct Norm : Forward {
  static constexpr int passes = 2;

  static KILN_INLINE Real weighted(const Context& context, const Element& e, Real value) {
    return has_weight ? value * Real(load(context.KILN_WEIGHT, e.position)) : value;
  }
  static KILN_INLINE Real scaled(const Element& e, const State& state) {
    return (is_centred ? e.x - state.shift : e.x) * state.scale;
  }
  static KILN_INLINE Real normalized(const Element& e, const State& state) {
    return is_centred ? scaled(e, state) - state.rest : scaled(e, state);
  }

  template <int pass>
  static KILN_INLINE Terms terms(const Context&, const Element& e, const State& state) {
    if (pass == 0) return {is_centred ? e.x : 0, fabs(e.x)};
    const Real distance = scaled(e, state);
    return {is_centred ? distance : 0, distance * distance};
  }
  template <int pass>
  static KILN_INLINE void conclude(const Context& context, State& state, Terms totals, Real count) {
    const Real mean = is_centred ? totals.first / count : 0;
    if (pass == 0) {
      state.shift = mean;
      state.scale = unit_for(totals.second, context.n0);
      return;
    }
    const Real unit = state.scale;
    const Real variance = totals.second / count - mean * mean;
    // A constant row leaves only epsilon, which a small unit could round to nothing.
    state.scale = variance <= 0 ? 1 / sqrt(context.n0) : unit / sqrt(variance + context.n0 * unit * unit);
    if (!is_centred) return;
    const Real correction = mean / unit;
    const Real corrected = state.shift + correction;
    state.rest = (correction - (corrected - state.shift)) * state.scale;
    state.shift = corrected;
  }
  static KILN_INLINE Real result(const Context& context, const Element& e, const State& state) {
    const Real value = weighted(context, e, normalized(e, state));
    return has_bias ? value + Real(load(context.KILN_BIAS, e.position)) : value;
  }
};

// The row is at hand, so its moments are found again instead of being saved by the forward kernel.
template <bool is_centred>
struct NormBackward : Norm<is_centred> {
  using Base = Norm<is_centred>;
  static constexpr int passes = 3;
  static constexpr bool has_grad = true;
  // For the weight's gradient.
  static constexpr bool saves_moments = has_weight;

  template <int pass>
  static KILN_INLINE Terms terms(const Context& context, const Element& e, const State& state) {
    if (pass < 2) return Base::template terms<pass>(context, e, state);
    const Real grad = Base::weighted(context, e, e.grad);
    return {is_centred ? grad : 0, grad * Base::normalized(e, state)};
  }
  template <int pass>
  static KILN_INLINE void conclude(const Context& context, State& state, Terms totals, Real count) {
    if (pass < 2) Base::template conclude<pass>(context, state, totals, count);
    if (pass == 2) state.sums = {totals.first / count, totals.second / count};
  }
  static KILN_INLINE Real result(const Context& context, const Element& e, const State& state) {
    return state.scale * (Base::weighted(context, e, e.grad) - state.sums.first -
                          Base::normalized(e, state) * state.sums.second);
  }
};

using Operation = KILN_ROW_OPERATION;

KILN_INLINE Element read_element(const Context& context, i64 offset, i64 position) {
  return {Real(load(context.KILN_INPUT, offset)),
          Operation::has_grad ? Real(load(context.KILN_GRAD, offset)) : 0, position};
}

template <int pass>
constexpr bool takes_max = pass == 0 && Operation::starts_with_max;

template <int pass, class T = Real>
KILN_INLINE PairOf<T> no_terms() {
  return {takes_max<pass> ? T(-infinity()) : T(0), 0};
}

template <int pass, class T, class U>
KILN_INLINE PairOf<T> merge(PairOf<T> a, PairOf<U> b) {
  if (takes_max<pass>) return {a.first > b.first ? a.first : T(b.first), 0};
  return {a.first + b.first, a.second + b.second};
}

KILN_INLINE void save_moments(const Context& context, i64 row, const State& state) {
  if (!Operation::saves_moments) return;
  store(context.KILN_MOMENTS, 3 * row, state.shift);
  store(context.KILN_MOMENTS, 3 * row + 1, state.scale);
  store(context.KILN_MOMENTS, 3 * row + 2, state.rest);
}
