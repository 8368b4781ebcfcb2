// One step of an optimizer for many parameters, each dense and laid out as its gradient and its moments are.
// The tables are the group's options and, for its type alone, the first parameter.
//
// There are two passes. The first counts the step and works out its factors, in each parameter's tally. The
// second updates the elements, a chunk at a time. So nothing that changes between steps is a launch argument.

#include "arguments/optimizer.h"
#include "chunks.h"

using Element = decltype(pointee(Context::t1));
// Moments have this type too, since a half type cannot hold a squared gradient.
using Real = Value<Element>;

// What a factor means depends on the rule.
struct Factors {
  // -1 to maximise.
  Real sign;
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
  Real moments[max_moments];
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

// The options are lr, momentum, dampening, weight_decay, nesterov and maximize.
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
  factors.sign = options[5] != 0 ? -1 : 1;
  return factors;
}

KILN_INLINE Real decayed_gradient(const Factors& factors, const Point& x) {
  return factors.decay != 0 ? x.gradient + factors.decay * x.parameter : x.gradient;
}

KILN_INLINE void sgd_update(const Factors& factors, Point& x) {
  Real direction = decayed_gradient(factors, x);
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

// The options are lr, the two betas, eps, weight_decay, amsgrad and maximize.
KILN_INLINE Factors adam_factors(const f64* options, f64 steps) {
  Factors factors = {};
  factors.rate = Real(options[0] / (1 - whole_power(options[1], u64(steps))));
  factors.decay = Real(is_adamw ? 1 - options[0] * options[4] : options[4]);
  factors.gain[0] = Real(1 - options[1]);
  factors.keep[1] = Real(options[2]);
  factors.gain[1] = Real(1 - options[2]);
  factors.scale = Real(sqrt(1 - whole_power(options[2], u64(steps))));
  factors.extra = Real(options[3]);
  factors.sign = options[6] != 0 ? -1 : 1;
  return factors;
}

KILN_INLINE void adam_update(const Factors& factors, Point& x) {
  const Real gradient = is_adamw ? x.gradient : decayed_gradient(factors, x);
  x.moments[0] += factors.gain[0] * (gradient - x.moments[0]);
  Real square = x.moments[1] = x.moments[1] * factors.keep[1] + factors.gain[1] * gradient * gradient;
  // In this order a NaN, which stays in the average for good, wins.
  if constexpr (moment_count == 3) square = x.moments[2] = x.moments[2] > square ? x.moments[2] : square;
  const Real denominator = sqrt(square) / factors.scale + factors.extra;
  if constexpr (is_adamw != 0) x.parameter *= factors.decay;
  x.parameter -= factors.rate * x.moments[0] / denominator;
}

// The options are lr, alpha, eps, weight_decay, momentum, centered and maximize.
KILN_INLINE Factors rmsprop_factors(const f64* options) {
  Factors factors = {};
  factors.rate = Real(options[0]);
  factors.decay = Real(options[3]);
  factors.keep[0] = Real(options[1]);
  factors.gain[0] = Real(1 - options[1]);
  factors.keep[1] = Real(options[4]);
  factors.extra = Real(options[2]);
  factors.sign = options[6] != 0 ? -1 : 1;
  return factors;
}

// The moments are the mean square, the momentum if there is one, and the mean if it is centered.
KILN_INLINE void rmsprop_update(const Factors& factors, Point& x) {
  const Real gradient = decayed_gradient(factors, x);
  Real variance = x.moments[0] = x.moments[0] * factors.keep[0] + factors.gain[0] * gradient * gradient;
  if constexpr ((moment_set & 4) != 0) {
    Real& mean = x.moments[(moment_set & 2) != 0 ? 2 : 1];
    mean += factors.gain[0] * (gradient - mean);
    variance -= mean * mean;
  }
  Real direction = gradient / (sqrt(variance) + factors.extra);
  if constexpr ((moment_set & 2) != 0) direction = x.moments[1] = x.moments[1] * factors.keep[1] + direction;
  x.parameter -= factors.rate * direction;
}

KILN_INLINE bool is_skipped(const Arguments& args) { return args.skip != nullptr && *args.skip != 0; }

KILN_INLINE void prepare(const Context& context, Tally& tally) {
  const f64* options = context.t0;
  // Only the steps that the moments have seen count.
  if (!is_sgd || (moment_count != 0 && options[1] != 0)) tally.steps += 1;
  tally.factors = is_sgd       ? sgd_factors(options, tally.steps)
                  : is_rmsprop ? rmsprop_factors(options)
                               : adam_factors(options, tally.steps);
}

KILN_INLINE void update(const Factors& factors, Point& x) {
  x.gradient *= factors.sign;
  if constexpr (is_sgd != 0) {
    sgd_update(factors, x);
  } else if constexpr (is_rmsprop != 0) {
    rmsprop_update(factors, x);
  } else {
    adam_update(factors, x);
  }
}

KILN_INLINE void update_element(const Factors& factors, const Entry& entry, i64 i) {
  Point x = {load(entry.parameter, i), load(entry.gradient, i), {}};
  if constexpr (moment_count > 0) x.moments[0] = entry.moments[0][i];
  if constexpr (moment_count > 1) x.moments[1] = entry.moments[1][i];
  if constexpr (moment_count > 2) x.moments[2] = entry.moments[2][i];
  update(factors, x);
  store(entry.parameter, i, x.parameter);
  if constexpr (moment_count > 0) entry.moments[0][i] = x.moments[0];
  if constexpr (moment_count > 1) entry.moments[1][i] = x.moments[1];
  if constexpr (moment_count > 2) entry.moments[2][i] = x.moments[2];
}
