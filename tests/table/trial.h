#pragma once

// One run of a sample, with all that it gave read back to the host.

#include "support/expect.h"
#include "table/sample.h"

namespace kiln::test {

using Arrays = std::vector<Array>;
using SampleTensors = std::vector<SampleTensor>;

/// The free size at which every sample must work.
inline constexpr std::int64_t usual_n = 3;

struct TrialOptions {
  std::int64_t n = usual_n;
  /// 0 for dense tensors. Any other number picks strides and an offset for each.
  std::uint64_t layout = 0;
  bool in_place = false;
  bool with_gradients = false;
  /// Of kiln's generator.
  std::uint64_t seed = 1;
};

/// What a run left on the device.
struct LiveOutcome {
  /// A result that is a number or a list of them is in `numbers` instead.
  std::vector<Tensor> results;
  std::vector<Number> numbers;
  /// One for each input that requires one; undefined where none was recorded.
  std::vector<Tensor> gradients;
};

struct Outcome {
  /// The numbers, if any, are the last.
  Arrays results;
  /// Of the sum of each result times its `result_weights`, for the inputs that have one. They are zeros where
  /// the entry recorded nothing.
  Arrays gradients;
  /// As they are after the run.
  Arrays inputs;
  /// Whether each tensor among the results has a history.
  std::vector<bool> is_tracked;
};

/// While it lives, the default device is the CPU.
class OnCpu {
 public:
  OnCpu() { set_default_device(Device()); }
  ~OnCpu() { set_default_device(previous_); }
  OnCpu(const OnCpu&) = delete;
  OnCpu& operator=(const OnCpu&) = delete;

 private:
  Device previous_ = default_device();
};

/// Whether a trial asks for this tensor's gradient.
bool has_gradient(const Sample& sample, const SampleTensor& tensor);
/// The gradient that a trial gives to a result. Its values are the same in every dtype.
Array result_weights(std::size_t result, const Dims& shape, DType dtype);

// The steps of `run_trial`.
std::vector<Tensor> place_inputs(const Sample& sample, const SampleTensors& inputs,
                                 const TrialOptions& options);
LiveOutcome launch_trial(const Sample& sample, const std::vector<Tensor>& inputs,
                         const TrialOptions& options);
Outcome read_outcome(const Sample& sample, const std::vector<Tensor>& inputs, const LiveOutcome& live);

/// Runs on the default device. Throws if the entry does, or if it writes outside an input.
Outcome run_trial(const Sample& sample, const SampleTensors& inputs, const TrialOptions& options = {});

/// Whether the results depend on the generator's seed.
bool is_random(const Sample& sample);

/// A description of the first difference, or nothing. The absolute tolerance is a share of each expected
/// array's largest magnitude, or of 1 if that is less.
std::string difference(const Outcome& actual, const Outcome& expected, Tolerance tolerance);
std::string difference(std::string_view what, const Arrays& actual, const Arrays& expected,
                       Tolerance tolerance);

/// Of the finite elements.
Number largest_magnitude(const Array& array);
/// The distance from 1 to the next float.
double epsilon_of(DType dtype);

/// For two float32 computations that may add in different orders.
inline constexpr Tolerance reordered{1e-5, 1e-5};

}  // namespace kiln::test
