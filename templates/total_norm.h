// The norm of many dense tensors. Each chunk gives a float64 partial result, and a last launch combines those
// in a fixed order, so the bits depend on no thread count. The tables are the first tensor, for its type
// alone, the partial results, and the norm.

#include "arguments/gradients.h"
#include "chunks.h"

using Element = decltype(pointee(Context::t0));
using Real = Value<Element>;
using Arguments = WithContext<GradientArguments<GradientEntry<Element>>>;

// A norm adds `term`s up with `combine`, in `Total`s within a chunk, and `finish`es the result.
template <class Type>
struct Adding {
  using Total = Type;
  KILN_INLINE static Total identity() { return 0; }
  template <class T>
  KILN_INLINE static T combine(T a, T b) {
    return a + b;
  }
};

struct Squares : Adding<Real> {
  KILN_INLINE Real term(Real x) const { return x * x; }
  KILN_INLINE f64 finish(f64 total) const { return sqrt(total); }
};

struct Magnitudes : Adding<Real> {
  KILN_INLINE Real term(Real x) const { return fabs(x); }
  KILN_INLINE f64 finish(f64 total) const { return total; }
};

// High powers of ordinary gradients leave the range of float32.
struct Powers : Adding<f64> {
  f64 order;
  KILN_INLINE f64 term(Real x) const { return pow(f64(fabs(x)), order); }
  KILN_INLINE f64 finish(f64 total) const { return pow(total, 1 / order); }
};

// The largest magnitude, or with a `sign` of -1 the smallest. NaN wins.
struct Extreme {
  using Total = Real;
  Real sign;
  KILN_INLINE static Real identity() { return -infinity(); }
  template <class T>
  KILN_INLINE static T combine(T a, T b) {
    return (b > a) | (b != b) ? b : a;
  }
  KILN_INLINE Real term(Real x) const { return sign * fabs(x); }
  KILN_INLINE f64 finish(f64 total) const { return fabs(total); }
};

// Each platform has its own. The chunks are those from `begin` to `end` on the CPU, and a grid apart on a
// GPU.
template <class Norm>
KILN_INLINE void run(const Arguments& args, Norm norm, i64 begin, i64 end);

// The order is a launch argument, so one kernel has all the norms.
KILN_INLINE void run_with_norm(const Arguments& args, i64 begin, i64 end) {
  const f64 order = args.number;
  if (order == 2) {
    run(args, Squares{}, begin, end);
  } else if (order == 1) {
    run(args, Magnitudes{}, begin, end);
  } else if (fabs(order) == infinity()) {
    run(args, Extreme{Real(order > 0 ? 1 : -1)}, begin, end);
  } else {
    run(args, Powers{{}, order}, begin, end);
  }
}
