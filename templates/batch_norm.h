// Batch norm and its backward. The tensors are dense and read as [outer, channels, inner], so channels-last
// has an inner size of 1.
//
// Both directions have two phases. `gather` adds up two `Terms` of each element into a channel's `Partial`.
// `finish` makes the `Channel` from that, and writes each element's `result`. A task has a strip of channels
// and one split of their positions. With one split, one launch does both phases. With more, the second
// launch's tasks each merge all the splits, which needs neither a third launch nor atomics.

#include "arguments/batch_norm.h"
#include "sums.h"

// The tables. One that a call does not have stands for another tensor, and is not touched.
#define KILN_INPUT t0
#define KILN_OUTPUT t1
// [5, channels]: what forward leaves for backward.
#define KILN_SAVED t2
#define KILN_PARTIALS t3
// Forward, the residual. Backward, the forward result, whose signs are ReLU's mask.
#define KILN_OTHER t4
// Backward, these two receive their gradients.
#define KILN_WEIGHT t5
#define KILN_BIAS t6
// Forward only.
#define KILN_RUNNING_MEAN t7
#define KILN_RUNNING_VAR t8
#define KILN_BATCHES t9
// Backward only: the result's gradient, and where it goes once masked, as the residual's.
#define KILN_GRAD t7
#define KILN_MASKED t8

using Real = Value<Element>;

using Arguments = WithContext<BatchNormArguments>;

// What a kernel reads at one position.
struct Sample {
  Real x;
  Real grad;
  Real other;
};

struct Channel {
  // While forward gathers, this is the pivot: one of the elements, from which the others are measured.
  Real mean;
  Real scale;
  Real bias;
  // The parts of the gradient that go through the batch's mean and variance.
  Real grad_mean;
  Real slope;
};

struct Terms {
  Real first;
  Real second;
};

// Forward, the mean is `base + first`, since one number would round away the spread of data far from zero,
// and `second` is the sum of squared distances from it. Backward, `first` and `second` are the sums of the
// terms.
template <class T>
struct Partial {
  T count;
  T first;
  T second;
  T base;
};

constexpr bool reads_other = is_backward ? has_residual && has_relu : has_residual;
constexpr bool stores_masked = is_backward && reads_other;

// Both directions call this, so backward finds the very signs that forward saw.
KILN_INLINE Real normalized(Real x, const Channel& channel) {
  return multiply_add(x - channel.mean, channel.scale, channel.bias);
}

// `is_masked` says that the element's gradient was read from the masked table.
template <bool is_masked>
KILN_INLINE Real masked_grad(const Sample& e, const Channel& channel) {
  if (!has_relu || is_masked) return e.grad;
  return (has_residual ? e.other : normalized(e.x, channel)) <= 0 ? 0 : e.grad;
}

KILN_INLINE Terms add_terms(Terms sums, const Sample& e, const Channel& channel) {
  const Real distance = e.x - channel.mean;
  const Real first = is_backward ? masked_grad<false>(e, channel) : distance;
  return {sums.first + first, multiply_add(first, distance, sums.second)};
}

// A pivot serves a short run only, and lies within it, so the subtraction here loses few bits.
template <class T>
KILN_INLINE Partial<T> summarize(T count, T first, T second, Real pivot) {
  if (is_backward) return {count, first, second};
  const T offset = first * (1 / count);
  const T squares = second - first * offset;
  return {count, offset, squares < 0 ? 0 : squares, pivot};
}

// Chan, Golub and LeVeque's rule for the moments of a union.
template <class T>
KILN_INLINE Partial<T> merge(const Partial<T>& a, const Partial<T>& b) {
  const T count = a.count + b.count;
  if (is_backward) return {count, a.first + b.first, a.second + b.second};
  if (a.count == 0) return b;
  const T share = b.count / count;
  const T gap = (b.base - a.base) + (b.first - a.first);
  const T first = a.first + gap * share;
  const T base = a.base + first;
  return {count, first - (base - a.base), a.second + b.second + (gap * share) * (gap * a.count), base};
}

KILN_INLINE Real result(const Sample& e, const Channel& channel) {
  if (is_backward) {
    // With running statistics the gradient does not depend on x, even where that is infinite.
    const Real through_variance = channel.slope == 0 ? 0 : (e.x - channel.mean) * channel.slope;
    return (masked_grad<stores_masked>(e, channel) - channel.grad_mean - through_variance) * channel.scale;
  }
  const Real sum = has_residual ? normalized(e.x, channel) + e.other : normalized(e.x, channel);
  return has_relu && sum < 0 ? 0 : sum;
}

// What gathering needs of a channel.
KILN_INLINE Channel saved_channel(const Arguments& args, i64 c) {
  if (!is_backward) return {};
  const Real* saved = args.context.KILN_SAVED + c;
  return {saved[0], saved[args.channels], saved[2 * args.channels]};
}

template <class Running, class T>
KILN_INLINE void move_towards(Running* running, i64 offset, T batch, T momentum) {
  store(running, offset, (1 - momentum) * load(running, offset) + momentum * batch);
}

template <class T>
KILN_INLINE void update_running(const Arguments& args, i64 c, T count, T mean, T variance) {
  const Context& context = args.context;
  if (c == 0 && args.raises_batches) store(context.KILN_BATCHES, 0, load(context.KILN_BATCHES, 0) + 1);
  if (count == 0 || args.running_mean_stride < 0) return;
  const T momentum = args.has_momentum ? T(context.n1) : 1 / T(load(context.KILN_BATCHES, 0));
  move_towards(context.KILN_RUNNING_MEAN, c * args.running_mean_stride, mean, momentum);
  move_towards(context.KILN_RUNNING_VAR, c * args.running_var_stride, variance * (count / (count - 1)),
               momentum);
}

// The slow way, for a channel whose squares do not fit the element's precision.
KILN_INLINE f64 wide_variance(const Arguments& args, i64 c, f64 mean) {
  f64 squares = 0;
  for (i64 plane = c; plane < args.outer * args.channels; plane += args.channels) {
    for (i64 i = plane * args.inner; i < (plane + 1) * args.inner; ++i) {
      const f64 distance = load(args.context.KILN_INPUT, i) - mean;
      squares += distance * distance;
    }
  }
  return squares / (args.outer * args.inner);
}

// Of the tasks that share a channel, only the owner writes what there is one of.
template <class T>
KILN_INLINE Channel conclude(const Arguments& args, i64 c, const Partial<T>& total, bool is_owner) {
  const Context& context = args.context;
  Real* saved = context.KILN_SAVED + c;
  Channel channel = saved_channel(args, c);
  if (is_backward) {
    const T inverse_deviation = saved[3 * args.channels];
    const T rest = saved[4 * args.channels];
    const T centred = args.training ? total.second - rest * total.first : total.second;
    const T weight_grad = total.count == 0 ? 0 : centred * inverse_deviation;
    if (is_owner && args.weight_stride >= 0) store(context.KILN_WEIGHT, c, weight_grad);
    if (is_owner && args.bias_stride >= 0) store(context.KILN_BIAS, c, total.first);
    if (!args.training) return channel;
    channel.slope = weight_grad * inverse_deviation / total.count;
    channel.grad_mean = total.first / total.count - rest * channel.slope;
    return channel;
  }
  T variance = args.training ? total.second / total.count
                             : T(load(context.KILN_RUNNING_VAR, c * args.running_var_stride));
  T inverse_deviation = 1 / sqrt(variance + T(context.n0));
  channel.mean = args.training ? total.base + total.first
                               : T(load(context.KILN_RUNNING_MEAN, c * args.running_mean_stride));
  // What the mean lost when it was rounded.
  const T rest = args.training ? (total.base - channel.mean) + total.first : 0;
  const bool fits = inverse_deviation > 0 && inverse_deviation < T(0x1p50);
  if (sizeof(Real) == 4 && args.training && !fits && rest == rest) {
    const f64 wide = wide_variance(args, c, f64(channel.mean) + f64(rest));
    variance = wide;
    inverse_deviation = 1 / sqrt(wide + context.n0);
  }
  channel.scale =
      inverse_deviation * (args.weight_stride < 0 ? 1 : T(load(context.KILN_WEIGHT, c * args.weight_stride)));
  channel.bias = args.bias_stride < 0 ? 0 : Real(load(context.KILN_BIAS, c * args.bias_stride));
  if (rest != 0) channel.bias -= rest * channel.scale;
  if (!is_owner) return channel;
  saved[0] = channel.mean;
  saved[args.channels] = channel.scale;
  saved[2 * args.channels] = channel.bias;
  saved[3 * args.channels] = inverse_deviation;
  saved[4 * args.channels] = rest;
  if (args.training) update_running(args, c, total.count, total.base + total.first, variance);
  return channel;
}
