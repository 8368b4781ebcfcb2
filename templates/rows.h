// Operations that need totals of a whole row before they can write it. The tensors are contiguous and read as
// [outer, length, inner], and a row runs along the middle axis.
//
// An operation makes `passes` passes. Each `add`s the row's elements to two totals, and `conclude` keeps what
// is needed of those in the row's `State`. Then `result` gives each output. A platform's template holds the
// row in registers or in the cache meanwhile, and supplies `fused` (a * b + c), `magnitude`, and `decay` (the
// exponential of what is not positive).

#include "row_terms.h"

struct Forward {
  static constexpr bool has_grad = false;
  // The first pass finds the greatest element instead of a sum.
  static constexpr bool starts_with_max = false;
  // The last pass replaces `x` by its `term`, which `result` expects. Where that is not kept, it is made
  // again.
  static constexpr bool scales_terms = false;
  // KILN_BIAS holds a class for each row.
  static constexpr bool has_targets = false;
  // Otherwise the output has one element for each row.
  static constexpr bool writes_rows = true;
  // How many parameters' gradients are added up over the rows, into KILN_MOMENTS.
  static constexpr int parameter_sums = 0;

  static KILN_INLINE State start(const Arguments&, i64 /*row*/) { return {}; }
  // One thread calls it for each row, after the passes. The row's elements are `step` apart.
  static KILN_INLINE void finish(const Arguments&, i64 /*row*/, i64 /*start*/, i64 /*step*/, const State&) {}
};

// A NaN does not win the first pass, but makes the sum NaN.
struct Softmax : Forward {
  static constexpr int passes = 2;
  static constexpr bool starts_with_max = true;
  static constexpr bool scales_terms = true;

  template <class T>
  static KILN_INLINE T term(T x, const State& state) {
    return decay(x - state.shift);
  }
  template <int pass, class T>
  static KILN_INLINE PairOf<T> add(PairOf<T> totals, Element<T>& e, const State& state) {
    if (pass == 0) return {greater(totals.first, e.x), T{}};
    e.x = term(e.x, state);
    return {totals.first + e.x, T{}};
  }
  template <int pass>
  static KILN_INLINE void conclude(const Context&, State& state, Terms totals, Real) {
    if (pass == 0) state.shift = totals.first;
    if (pass == 1) state.scale = 1 / totals.first;
  }
  template <class T>
  static KILN_INLINE T result(const Element<T>& e, const State& state) {
    return e.x * state.scale;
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
  template <class T>
  static KILN_INLINE T result(const Element<T>& e, const State& state) {
    return (e.x - state.shift) - state.sums.first;
  }
};

// -1 where the row has no valid class. The kernel that adds up the loss reports those.
KILN_INLINE i64 target_of(const Arguments& args, i64 row) {
  const i64 target = i64(load(args.context.KILN_BIAS, row));
  return target == args.ignore_index || target < 0 || target >= args.length ? -1 : target;
}

// Only the target's log-probability.
struct CrossEntropy : LogSoftmax {
  static constexpr bool has_targets = true;
  static constexpr bool writes_rows = false;

  static KILN_INLINE void finish(const Arguments& args, i64 row, i64 start, i64 step, const State& state) {
    const i64 target = target_of(args, row);
    const Real x = target < 0 ? 0 : Real(load(args.context.KILN_INPUT, start + target * step));
    store(args.context.KILN_OUTPUT, row, result(Element<Real>{x}, state));
  }
};

// `x` is a log-probability, and the scale is the gradient of the row's loss. The platform's template takes
// the scale away from the target's result. KILN_MOMENTS holds the divisor of a mean.
struct CrossEntropyBackward : Forward {
  static constexpr int passes = 0;
  static constexpr bool has_targets = true;

  static KILN_INLINE State start(const Arguments& args, i64 row) {
    const i64 target = target_of(args, row);
    if (target < 0) return {};
    Real scale = Real(load(args.context.KILN_GRAD, row * args.grad_step));
    if (args.is_mean) scale /= Real(load(args.context.KILN_MOMENTS, 0));
    if (args.has_class_weights) scale *= Real(load(args.context.KILN_WEIGHT, target));
    return {0, scale};
  }
  template <class T>
  static KILN_INLINE T result(const Element<T>& e, const State& state) {
    return decay(e.x) * state.scale;
  }
};

// In these two, `x` is the forward result.
struct SoftmaxBackward : Forward {
  static constexpr int passes = 1;
  static constexpr bool has_grad = true;

  template <int pass, class T>
  static KILN_INLINE PairOf<T> add(PairOf<T> totals, const Element<T>& e, const State&) {
    return {fused(e.grad, e.x, totals.first), T{}};
  }
  template <int pass>
  static KILN_INLINE void conclude(const Context&, State& state, Terms totals, Real) {
    state.sums = totals;
  }
  template <class T>
  static KILN_INLINE T result(const Element<T>& e, const State& state) {
    return e.x * (e.grad - state.sums.first);
  }
};

struct LogSoftmaxBackward : SoftmaxBackward {
  template <int pass, class T>
  static KILN_INLINE PairOf<T> add(PairOf<T> totals, const Element<T>& e, const State&) {
    return {totals.first + e.grad, T{}};
  }
  template <class T>
  static KILN_INLINE T result(const Element<T>& e, const State& state) {
    return fused(decay(e.x), spread<T>(-state.sums.first), e.grad);
  }
};

#include "row_norms.h"

using Operation = KILN_ROW_OPERATION;

template <int pass>
constexpr bool takes_max = pass == 0 && Operation::starts_with_max;

template <int pass, class T = Real>
KILN_INLINE PairOf<T> no_terms() {
  return {takes_max<pass> ? spread<T>(-infinity()) : T{}, T{}};
}

template <int pass, class T>
KILN_INLINE PairOf<T> merge(PairOf<T> a, PairOf<T> b) {
  if (takes_max<pass>) return {greater(a.first, b.first), T{}};
  return {a.first + b.first, a.second + b.second};
}

template <class Op = Operation, class T>
KILN_INLINE Element<T> with_term(Element<T> e, const State& state) {
  if constexpr (Op::scales_terms) e.x = Op::term(e.x, state);
  return e;
}

// An element's part in the gradient of the weight (0) or of the bias (1), added to `sum`.
template <class Op = Operation, class T>
KILN_INLINE T add_to_parameter(int parameter, T sum, const Element<T>& e, const State& state) {
  if constexpr (Op::parameter_sums != 0) {
    if (parameter == 0) return fused(e.grad, Op::normalized(e, state), sum);
  }
  return sum + e.grad;
}
