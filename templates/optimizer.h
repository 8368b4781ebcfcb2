// One step of an optimizer for many parameters, each dense and laid out as its gradient and its moments are.
// The tables are the group's options and, for its type alone, the first parameter.
//
// There are two passes. The first counts the step and works out its factors, in each parameter's tally. The
// second updates the elements, a chunk at a time. So nothing that changes between steps is a launch argument.

#include "arguments/optimizer.h"

template <class T>
KILN_INLINE T pointee(const T* data) {
  return *data;
}
using Element = decltype(pointee(Context::t1));
// Moments have this type too, since a half type cannot hold a squared gradient.
using Real = Value<Element>;

// What a factor means depends on the rule.
struct Factors {
  Real rate;
  Real decay;
  Real keep[2];
  Real gain[2];
  Real scale;
  Real extra;
};

struct Tally {
  f64 steps;
  Factors factors;
};
static_assert(sizeof(Tally) <= tally_words * 8);

using Entry = OptimizerEntry<Element, Real, Tally>;
using Arguments = WithContext<OptimizerArguments<Entry>>;

// One element of a parameter, with what belongs to it.
struct Point {
  Real parameter;
  Real gradient;
  Real moments[2];
};

// By squaring, which gives the same bits on every device.
KILN_INLINE f64 whole_power(f64 base, u64 exponent) {
  f64 result = 1;
  for (; exponent != 0; exponent >>= 1) {
    if ((exponent & 1) != 0) result *= base;
    base *= base;
  }
  return result;
}

// The options are lr, momentum, dampening, weight_decay and nesterov.
KILN_INLINE Factors sgd_factors(const f64* options, f64 steps) {
  const f64 momentum = options[1];
  Factors factors = {};
  factors.rate = Real(options[0]);
  factors.decay = Real(options[3]);
  factors.keep[0] = Real(momentum);
  // The buffer starts as the first gradient itself.
  factors.gain[0] = Real(steps == 1 ? 1 : 1 - options[2]);
  factors.scale = Real(momentum != 0);
  factors.extra = Real(options[4]);
  return factors;
}

KILN_INLINE void sgd_update(const Factors& factors, Point& x) {
  Real direction = factors.decay != 0 ? x.gradient + factors.decay * x.parameter : x.gradient;
  if constexpr (moment_count != 0) {
    // A graph that was captured with momentum runs this kernel when it is turned off, and the buffer must
    // rest.
    const Real buffer = x.moments[0] * factors.keep[0] + factors.gain[0] * direction;
    const bool has_momentum = factors.scale != 0;
    x.moments[0] = has_momentum ? buffer : x.moments[0];
    const bool is_nesterov = factors.extra != 0;
    direction = is_nesterov ? direction + factors.keep[0] * buffer : has_momentum ? buffer : direction;
  }
  x.parameter -= factors.rate * direction;
}

// The options are lr, the two betas, eps and weight_decay.
KILN_INLINE Factors adamw_factors(const f64* options, f64 steps) {
  Factors factors = {};
  factors.rate = Real(options[0] / (1 - whole_power(options[1], u64(steps))));
  factors.decay = Real(1 - options[0] * options[4]);
  factors.gain[0] = Real(1 - options[1]);
  factors.keep[1] = Real(options[2]);
  factors.gain[1] = Real(1 - options[2]);
  factors.scale = Real(sqrt(1 - whole_power(options[2], u64(steps))));
  factors.extra = Real(options[3]);
  return factors;
}

KILN_INLINE void adamw_update(const Factors& factors, Point& x) {
  x.moments[0] += factors.gain[0] * (x.gradient - x.moments[0]);
  x.moments[1] = x.moments[1] * factors.keep[1] + factors.gain[1] * x.gradient * x.gradient;
  const Real denominator = sqrt(x.moments[1]) / factors.scale + factors.extra;
  x.parameter = x.parameter * factors.decay - factors.rate * x.moments[0] / denominator;
}

KILN_INLINE void prepare(const Context& context, Tally& tally) {
  // Only the steps that the moments have seen count.
  if (moment_count != 0 && (is_adamw || context.t0[1] != 0)) tally.steps += 1;
  tally.factors = is_adamw ? adamw_factors(context.t0, tally.steps) : sgd_factors(context.t0, tally.steps);
}

KILN_INLINE void update(const Factors& factors, Point& x) {
  if constexpr (is_adamw != 0) {
    adamw_update(factors, x);
  } else {
    sgd_update(factors, x);
  }
}

KILN_INLINE void update_element(const Factors& factors, const Entry& entry, i64 i) {
  Point x = {load(entry.parameter, i), load(entry.gradient, i), {}};
  if constexpr (moment_count > 0) x.moments[0] = entry.moments[0][i];
  if constexpr (moment_count > 1) x.moments[1] = entry.moments[1][i];
  update(factors, x);
  store(entry.parameter, i, x.parameter);
  if constexpr (moment_count > 0) entry.moments[0][i] = x.moments[0];
  if constexpr (moment_count > 1) entry.moments[1][i] = x.moments[1];
}

// The entry that holds a chunk.
KILN_INLINE int find_entry(const Arguments& args, i64 chunk) {
  int low = 0;
  int high = int(args.entry_count) - 1;
  while (low < high) {
    const int middle = (low + high) / 2;
    if (args.entries[middle].chunks_end <= chunk) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

// The element at which one of the entry's chunks starts.
KILN_INLINE i64 chunk_start(const Entry& entry, i64 chunk) {
  const i64 chunks = (entry.length + chunk_length - 1) / chunk_length;
  return (chunk - (entry.chunks_end - chunks)) * chunk_length;
}
