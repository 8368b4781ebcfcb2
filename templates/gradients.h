// Changes many dense gradients in place: it clips them by their norm, clamps them, or divides them by the
// loss's scale. The tables are the first gradient, for its type alone, the norm or the scale, and the bool
// that an overflow sets.

#include "arguments/gradients.h"
#include "chunks.h"

using Element = decltype(pointee(Context::t0));
using Real = Value<Element>;
using Arguments = WithContext<GradientArguments<GradientEntry<Element>>>;

// The factor or the bound. It is a template, so that only the tables that the kernel has are named.
template <class Tables>
KILN_INLINE Real operand_of(const Tables& tables, f64 number) {
  if constexpr (clamps != 0) {
    return Real(number);
  } else if constexpr (unscales != 0) {
    return Real(1 / f64(load(tables.t1, 0)));
  } else {
    const auto norm = load(tables.t1, 0);
    const auto factor = decltype(norm)(number) / (norm + decltype(norm)(1e-6));
    return Real(factor > 1 ? 1 : factor);
  }
}

// Most steps need no clipping, and then cost no second pass over the memory.
KILN_INLINE bool is_needless(Real operand) { return !clamps && !unscales && operand == 1; }

// The new value is the one that is checked, because a scale below 1 can make it overflow.
KILN_INLINE void change(Element* data, i64 i, Real operand, u32& overflows) {
  const Real x = load(data, i);
  const Element result = narrow<Element>(!clamps        ? x * operand
                                         : x > operand  ? operand
                                         : x < -operand ? -operand
                                                        : x);
  data[i] = result;
  if constexpr (unscales != 0) overflows |= u32(!(fabs(widen(result)) < infinity()));
}

// Threads may do this side by side, since all write one value.
template <class Tables>
KILN_INLINE void report_overflows(const Tables& tables, u32 overflows) {
  if constexpr (unscales != 0) {
    if (overflows != 0) store(tables.t2, 0, true);
  }
}
