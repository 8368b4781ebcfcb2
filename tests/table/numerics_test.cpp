// Values and gradients in float32 and the half types against float64, on large, small and offset inputs.
//
// An element may be off by what the problem itself makes of float32's rounding, which is measured by moving
// the inputs that much in float64, and by a few roundings of the result's largest element.

#include <algorithm>
#include <cmath>

#include "support/testing.h"
#include "table/departures.h"
#include "table/sweep.h"
#include "table/trial.h"

namespace kiln::test {
namespace {

struct Regime {
  std::string_view name;
  double scale = 1;
  double offset = 0;
};

/// The squares of the large and the small are outside the dtype's range, and the offset takes half its digits
/// or more.
std::array<Regime, 4> regimes_of(DType dtype) {
  const double large = dtype == float16 ? 0x1p10 : 0x1p80;
  const double offset = dtype == float32 ? 1e4 : (dtype == float16 ? 100 : 20);
  return {{{"ordinary"}, {"large", large}, {"small", 1 / large}, {"offset", 1, offset}}};
}

Number highest_of(DType dtype) { return dtype == float16 ? 65504 : 3.38e38; }
Number least_normal_of(DType dtype) { return dtype == float16 ? 0x1p-14 : 0x1p-126; }

/// With more than two tensors of floats, the others are weights, and keep their ordinary values.
SampleTensors inputs_in(const Regime& regime, const Sample& sample, DType dtype) {
  SampleTensors inputs = sample.tensors(usual_n, dtype);
  const auto floats = std::ranges::count(inputs, dtype, [](const SampleTensor& x) { return x.array.dtype; });
  for (SampleTensor& input : inputs) {
    if (input.array.dtype != dtype) continue;
    const bool is_bounded = input.kind == "unit" || (input.kind == "large" && regime.scale < 1);
    for (Number& x : input.array.values) {
      const Number margin = regime.scale == 1 ? 0 : std::copysign(Number(0.25), x);
      if (!is_bounded) x = stored_as(dtype, (x + margin) * regime.scale + regime.offset);
    }
    if (floats > 2) break;
  }
  return inputs;
}

/// The results and then the gradients, computed in float64 from inputs that are moved at random by up to
/// `noise` of their size.
Arrays in_float64(const Sample& sample, SampleTensors inputs, double noise, Random& random) {
  for (SampleTensor& input : inputs) {
    if (!is_floating_point(input.array.dtype)) continue;
    input.array.dtype = float64;
    for (Number& x : input.array.values) x *= 1 + Number(random.real({-noise, noise}));
  }
  const OnCpu on_cpu;
  Outcome outcome = run_trial(sample, inputs, {.with_gradients = true});
  outcome.results.insert(outcome.results.end(), outcome.gradients.begin(), outcome.gradients.end());
  return outcome.results;
}

/// How far each element of `exact` moves when the inputs are rounded as float32 rounds.
Arrays sensitivities(const Sample& sample, const SampleTensors& inputs, const Arrays& exact) {
  Arrays moves = exact;
  for (Array& array : moves) std::ranges::fill(array.values, 0);
  Random random(11);
  for (int trial = 0; trial < 4; ++trial) {
    const Arrays moved = in_float64(sample, inputs, epsilon_of(float32), random);
    for (std::size_t i = 0; i < exact.size(); ++i) {
      // The size of a result may depend on which inputs are equal.
      if (moved.at(i).shape != exact[i].shape) continue;
      for (std::size_t at = 0; at < exact[i].values.size(); ++at)
        moves[i].values[at] =
            std::fmax(moves[i].values[at], std::abs(moved[i].values[at] - exact[i].values[at]));
    }
  }
  return moves;
}

std::string check_regime(const Sample& sample, DType dtype, const Regime& regime) {
  const SampleTensors inputs = inputs_in(regime, sample, dtype);
  Random unused(0);
  const Arrays exact = in_float64(sample, inputs, 0, unused);
  const Arrays moves = sensitivities(sample, inputs, exact);
  const Outcome outcome = run_trial(sample, inputs, {.with_gradients = true});

  bool is_in_range = true;
  for (std::size_t i = 0; i < exact.size(); ++i) {
    const bool is_gradient = i >= outcome.results.size();
    // Nothing is asked of the gradient of a result that has overflowed.
    if (is_gradient && !is_in_range) break;
    const Array& actual = is_gradient ? outcome.gradients.at(i - outcome.results.size()) : outcome.results[i];
    if (actual.shape != exact[i].shape) return words("result ", i, " has shape ", actual.shape);
    // As in PyTorch, each device has its own answer for a float that an integer dtype cannot hold.
    if (regime.scale > 1 && !is_floating_point(actual.dtype) && actual.dtype != bool_) continue;
    // Near an offset, differences are of the order of 1, and so is a derivative before it saturates.
    const Number size =
        std::max<Number>(largest_magnitude(exact[i]), regime.offset != 0 && is_gradient ? 1 : 0);
    const Number rounding = (dtype == float32 ? 16 : (is_gradient ? 4 : 1)) * epsilon_of(dtype) *
                            std::max(size, least_normal_of(dtype));
    for (std::size_t at = 0; at < actual.values.size(); ++at) {
      const Number expected = exact[i].values[at];
      const Number allowed = 16 * moves[i].values[at] + rounding;
      if (!(std::abs(expected) + allowed <= highest_of(dtype))) {
        is_in_range = is_in_range && is_gradient;
      } else if (!(std::abs(actual.values[at] - expected) <= allowed)) {
        return words("element ", at, is_gradient ? " of gradient " : " of result ",
                     is_gradient ? i - outcome.results.size() : i, " is ", actual.values[at], ", not within ",
                     allowed, " of ", expected);
      }
    }
  }
  return "";
}

void sweep_numerics(DType dtype, Share share) {
  const GeneralKernelsGuard general;
  sweep(share, [&](const Sample& sample) {
    std::string problems;
    // Each dtype is stored in its own way, and draws other numbers.
    if (departs(Departure::reads_layout, sample) || is_random(sample)) return problems;
    for (const Regime& regime : regimes_of(dtype)) {
      const std::string found = check_regime(sample, dtype, regime);
      if (!found.empty()) problems += words("\n  on ", regime.name, " ", dtype, " inputs, ", found);
    }
    return problems;
  });
}

TEST_CASE("in float32, values and gradients keep their range and their digits") {
  sweep_numerics(float32, {.on_cpu = 1, .on_cuda = 4});
}

TEST_CASE("in float16, values and gradients keep their range and their digits") {
  sweep_numerics(float16, {.on_cpu = 4, .on_cuda = 32});
}

TEST_CASE("in bfloat16, values and gradients keep their range and their digits") {
  sweep_numerics(bfloat16, {.on_cpu = 16, .on_cuda = 64});
}

}  // namespace
}  // namespace kiln::test
