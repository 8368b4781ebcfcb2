// Every entry's gradients against central differences, along one random direction for each input.

#include <cmath>

#include "support/testing.h"
#include "table/sweep.h"
#include "table/trial.h"

namespace kiln::test {
namespace {

/// A sum, and the sum of its terms' magnitudes, to which its error is proportional.
struct Slope {
  Number value = 0;
  Number magnitude = 0;

  void add(Number term) {
    value += term;
    magnitude += std::abs(term);
  }
};

/// Some of ATen's operators also return the statistics that their backward needs, which have no gradient.
bool is_statistic(const Sample& sample, const Outcome& outcome, std::size_t result) {
  return sample.has_form(table::aten) && result > 0 && !outcome.is_tracked[result];
}

Slope slope_by_differences(const Sample& sample, const SampleTensors& inputs, const Outcome& outcome,
                           std::size_t input, const Array& direction, double step) {
  const auto results_at = [&](Number distance) {
    SampleTensors moved = inputs;
    for (std::size_t at = 0; at < direction.values.size(); ++at)
      moved[input].array.values[at] += distance * direction.values[at];
    return run_trial(sample, moved).results;
  };
  const Arrays after = results_at(step);
  const Arrays before = results_at(-step);
  Slope slope;
  for (std::size_t i = 0; i < outcome.is_tracked.size(); ++i) {
    if (!is_floating_point(after[i].dtype) || is_statistic(sample, outcome, i)) continue;
    const Array weights = result_weights(i, after[i].shape, float64);
    for (std::size_t at = 0; at < weights.values.size(); ++at) {
      // A constant result may be infinite.
      if (after[i].values[at] != before[i].values.at(at))
        slope.add(weights.values[at] * (after[i].values[at] - before[i].values[at]) / (2 * step));
    }
  }
  return slope;
}

std::string check_gradients(const Sample& sample) {
  const SampleTensors inputs = sample.tensors(usual_n, float64);
  const Outcome outcome = run_trial(sample, inputs, {.with_gradients = true});
  // A conversion to a narrower float needs a longer step.
  double epsilon = epsilon_of(float64);
  for (const Array& result : outcome.results) epsilon = std::max(epsilon, epsilon_of(result.dtype));
  const double step = std::cbrt(epsilon);

  Random random(5);
  auto gradient = outcome.gradients.begin();
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!has_gradient(sample, inputs[i])) continue;
    const Array direction = random.array(inputs[i].array.shape, float64, {-1, 1});
    Slope slope;
    for (std::size_t at = 0; at < direction.values.size(); ++at)
      slope.add(gradient->values.at(at) * direction.values[at]);
    ++gradient;
    const Slope expected = slope_by_differences(sample, inputs, outcome, i, direction, step);
    if (!(std::abs(slope.value - expected.value) <= (1e-6 + 2 * step * step) * (expected.magnitude + 0.01)))
      return words("the slope along ", inputs[i].parameter, " is ", slope.value, ", not ", expected.value);
  }
  return "";
}

TEST_CASE("every entry's gradients agree with finite differences") {
  const GeneralKernelsGuard general;
  sweep({.on_cpu = 1, .on_cuda = 32}, check_gradients);
}

}  // namespace
}  // namespace kiln::test
