// What the formulas of rows.h are written in. The recipe names the tables KILN_INPUT, KILN_OUTPUT, KILN_GRAD,
// KILN_WEIGHT, KILN_BIAS and KILN_MOMENTS. One that an operation does not have is the input again.

#include "arguments/rows.h"

using Real = decltype(Context::KILN_EPSILON);
using Arguments = WithContext<RowArguments>;

// `T` is `Real`, or on the CPU a vector of them.
template <class T>
struct Element {
  T x;
  T grad;
  T weight;
  T bias;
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

// Subtracting zeros spreads a number over a vector's lanes, and keeps the sign of -0.
template <class T>
KILN_INLINE T spread(Real x) {
  return x - T{};
}

// Never a NaN that is in `b`.
template <class T>
KILN_INLINE T greater(T a, T b) {
  return b > a ? b : a;
}

#ifdef KILN_POINTERS
constexpr bool has_prologue = true;

// Where the prologue's operands have a row's first element.
KILN_INLINE Offsets prologue_row(const Arguments& args, i64 row) {
  Offsets at;
  int i = 0;
#define X(name, Type, access) at.name = args.starts[i] + row * args.row_strides[i], ++i;
  KILN_OPERANDS(X)
#undef X
  return at;
}

KILN_INLINE Strides prologue_strides(const Arguments& args) {
  Strides strides;
  int i = 0;
#define X(name, Type, access) strides.name = args.column_strides[i++];
  KILN_OPERANDS(X)
#undef X
  return strides;
}
#else
constexpr bool has_prologue = false;
#endif
