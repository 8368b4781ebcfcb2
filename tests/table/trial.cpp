#include "table/trial.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "support/testing.h"
#include "table/departures.h"
#include "table/sweep.h"

namespace kiln::test {
namespace {

void collect(const table::Value& value, LiveOutcome& live) {
  if (value.is_tensor()) live.results.push_back(value.tensor());
  if (value.is_number()) live.numbers.push_back(value.real());
  for (const table::Value& item : value.items()) collect(item, live);
}

/// Never dense and aligned, as a random layout may be.
Layout awkward_layout(const Dims& shape, Random& random) {
  Layout layout{Dims::filled(shape.size(), 0), random.integer(1, 3)};
  const std::int64_t gap = random.integer(0, 1);
  std::int64_t stride = 1 + gap;
  for (const std::int64_t d : random.permutation(shape.size())) {
    layout.strides[d] = stride;
    stride = stride * std::max<std::int64_t>(shape[d], 1) + gap;
  }
  return layout;
}

Tensor place(const Array& array, std::uint64_t layout, std::size_t position) {
  Random random(layout * 100 + position);
  return layout == 0 ? make(array) : make(array, awkward_layout(array.shape, random));
}

std::vector<Tensor> gradients_of(const std::vector<Tensor>& results, const std::vector<Tensor>& inputs,
                                 std::uint64_t layout) {
  std::vector<Tensor> outputs;
  std::vector<Tensor> weights;
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (!results[i].requires_grad()) continue;
    outputs.push_back(results[i]);
    const NoCaptureGuard at_once;
    weights.push_back(place(result_weights(i, results[i].shape(), results[i].dtype()), layout, 50 + i)
                          .to(results[i].device()));
  }
  std::vector<Tensor> leaves;
  std::ranges::copy_if(inputs, std::back_inserter(leaves), [](const Tensor& x) { return x.requires_grad(); });
  if (outputs.empty() || leaves.empty()) return std::vector<Tensor>(leaves.size());
  return autograd::grad(outputs, leaves, weights, false, true);
}

Array zeros_shaped_like(const Tensor& tensor) {
  return {tensor.shape(), tensor.dtype(), std::vector<Number>(tensor.numel())};
}

}  // namespace

bool has_gradient(const Sample& sample, const SampleTensor& tensor) {
  return is_floating_point(tensor.array.dtype) &&
         !departs(Departure::has_no_gradient, sample, tensor.parameter);
}

Array result_weights(std::size_t result, const Dims& shape, DType dtype) {
  Random random(77 + result);
  Array weights{shape, dtype, std::vector<Number>(count_of(shape))};
  for (Number& weight : weights.values)
    weight = Number(random.pick({-1, 1, 1}) * random.integer(16, 48)) / 32;
  return weights;
}

std::vector<Tensor> place_inputs(const Sample& sample, const SampleTensors& inputs,
                                 const TrialOptions& options) {
  std::vector<Tensor> tensors;
  for (const SampleTensor& input : inputs) {
    tensors.push_back(place(input.array, options.layout, tensors.size()));
    if (options.with_gradients && has_gradient(sample, input)) tensors.back().requires_grad_();
  }
  return tensors;
}

LiveOutcome launch_trial(const Sample& sample, const std::vector<Tensor>& inputs,
                         const TrialOptions& options) {
  std::vector<Tensor> arguments = inputs;
  // A leaf cannot be written to.
  if ((options.in_place || sample.always_writes()) && inputs.at(0).requires_grad())
    arguments[0] = inputs[0].clone();
  LiveOutcome live;
  collect(sample.call(options.n, arguments, options.in_place), live);
  if (options.with_gradients) live.gradients = gradients_of(live.results, inputs, options.layout);
  return live;
}

Outcome read_outcome(const Sample& sample, const std::vector<Tensor>& inputs, const LiveOutcome& live) {
  Outcome outcome;
  const bool is_unset = departs(Departure::leaves_result_unset, sample);
  for (const Tensor& result : live.results) {
    outcome.results.push_back(is_unset ? zeros_shaped_like(result) : read(result));
    outcome.is_tracked.push_back(result.requires_grad());
  }
  if (!live.numbers.empty()) outcome.results.push_back({{std::ssize(live.numbers)}, float64, live.numbers});
  auto gradient = live.gradients.begin();
  for (const Tensor& input : inputs) {
    if (!guards_intact(input)) throw std::runtime_error("it wrote outside one of its inputs");
    outcome.inputs.push_back(read(input));
    if (!input.requires_grad()) continue;
    outcome.gradients.push_back(gradient->defined() ? read(*gradient) : zeros_shaped_like(input));
    ++gradient;
  }
  return outcome;
}

Outcome run_trial(const Sample& sample, const SampleTensors& inputs, const TrialOptions& options) {
  const std::vector<Tensor> tensors = place_inputs(sample, inputs, options);
  manual_seed(options.seed);
  const LiveOutcome live = launch_trial(sample, tensors, options);
  synchronize();
  return read_outcome(sample, tensors, live);
}

bool is_random(const Sample& sample) {
  const SampleTensors inputs = sample.tensors(usual_n, float32);
  const Outcome first = run_trial(sample, inputs);
  // Two seeds may agree on a few draws by chance.
  return std::ranges::any_of(std::array<std::uint64_t, 3>{2, 3, 4}, [&](std::uint64_t seed) {
    return !difference(run_trial(sample, inputs, {.seed = seed}), first, reordered).empty();
  });
}

std::string difference(std::string_view what, const Arrays& actual, const Arrays& expected,
                       Tolerance tolerance) {
  if (actual.size() != expected.size())
    return words("there are ", actual.size(), " ", what, "s, not ", expected.size());
  for (std::size_t i = 0; i < actual.size(); ++i) {
    const Array& is = actual[i];
    const Array& wanted = expected[i];
    if (is.shape != wanted.shape || is.dtype != wanted.dtype)
      return words(what, " ", i, " is ", is.dtype, is.shape, ", not ", wanted.dtype, wanted.shape);
    const Number slack = tolerance.absolute * std::max<Number>(largest_magnitude(wanted), 1);
    for (std::size_t at = 0; at < is.values.size(); ++at) {
      const Number a = is.values[at];
      const Number b = wanted.values[at];
      const bool is_near = is_floating_point(is.dtype) && std::isfinite(b) &&
                           std::abs(a - b) <= slack + tolerance.relative * std::abs(b);
      if (a != b && !is_near && !(std::isnan(a) && std::isnan(b)))
        return words("element ", at, " of ", what, " ", i, " is ", a, ", not ", b);
    }
  }
  return "";
}

std::string difference(const Outcome& actual, const Outcome& expected, Tolerance tolerance) {
  std::string found = difference("result", actual.results, expected.results, tolerance);
  if (found.empty()) found = difference("gradient", actual.gradients, expected.gradients, tolerance);
  return found.empty() ? difference("input", actual.inputs, expected.inputs, tolerance) : found;
}

Number largest_magnitude(const Array& array) {
  Number largest = 0;
  for (const Number value : array.values)
    largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
  return largest;
}

double epsilon_of(DType dtype) {
  if (dtype == float16 || dtype == bfloat16) return dtype == float16 ? 0x1p-10 : 0x1p-7;
  return dtype == float32 ? 0x1p-23 : 0x1p-52;
}

}  // namespace kiln::test
