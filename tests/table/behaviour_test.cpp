// What every entry must do, whatever it computes. Most of these run the general variant of each kernel, so
// that they all share one compilation.

#include "support/testing.h"
#include "table/departures.h"
#include "table/sweep.h"
#include "table/trial.h"

namespace kiln::test {
namespace {

/// For the sweeps that share their kernels.
constexpr Share shared_kernels{.on_cpu = 1, .on_cuda = 4};

/// Whether a result starts within the input's storage.
bool shares_memory(const Tensor& result, const Tensor& input) {
  const auto start = [](const Tensor& tensor) {
    return static_cast<const char*>(tensor.data_ptr()) - tensor.storage_offset() * tensor.element_size();
  };
  return result.numel() != 0 && start(result) == start(input);
}

std::string compare_layouts(const Sample& sample, std::int64_t n) {
  if (departs(Departure::reads_layout, sample)) return "";
  const SampleTensors inputs = sample.tensors(n, float32);
  const Outcome dense = run_trial(sample, inputs, {.n = n, .with_gradients = true});
  for (const std::uint64_t layout : {1, 2, 3}) {
    const Outcome strided = run_trial(sample, inputs, {.n = n, .layout = layout, .with_gradients = true});
    const std::string found = difference(strided, dense, reordered);
    // Which element gets which random number may follow the layout.
    if (!found.empty() && !is_random(sample)) return words("in layout ", layout, ", ", found);
  }
  return "";
}

TEST_CASE("every entry runs its sample, and changes or shares only what it declares") {
  const GeneralKernelsGuard general;
  sweep(shared_kernels, [](const Sample& sample) -> std::string {
    const SampleTensors inputs = sample.tensors(usual_n, float32);
    const std::vector<Tensor> tensors = place_inputs(sample, inputs, {});
    const LiveOutcome live = launch_trial(sample, tensors, {});
    const Outcome outcome = read_outcome(sample, tensors, live);
    for (std::size_t i = sample.always_writes() ? 1 : 0; i < inputs.size(); ++i) {
      const std::string& parameter = inputs[i].parameter;
      if (departs(Departure::writes_argument, sample, parameter)) continue;
      if (!difference("input", {outcome.inputs[i]}, {inputs[i].array}, exact).empty())
        return "it changed " + parameter;
      if (sample.has_form(table::viewing) && parameter == inputs[0].parameter) continue;
      for (const Tensor& result : live.results) {
        if (shares_memory(result, tensors[i])) return "a result shares memory with " + parameter;
      }
    }
    return "";
  });
}

TEST_CASE("every entry gives strided and offset inputs the results and gradients of dense ones") {
  const GeneralKernelsGuard general;
  sweep(shared_kernels, [](const Sample& sample) { return compare_layouts(sample, usual_n); });
}

TEST_CASE("specialised kernels and vendors' libraries give what the general kernels give") {
  sweep({.on_cpu = 8, .on_cuda = 32}, [](const Sample& sample) {
    constexpr TrialOptions options{.n = 37, .with_gradients = true};
    const SampleTensors inputs = sample.tensors(options.n, float32);
    const Outcome specialised = run_trial(sample, inputs, options);
    const std::string found = compare_layouts(sample, options.n);
    const GeneralKernelsGuard general;
    return found + difference(specialised, run_trial(sample, inputs, options), reordered);
  });
}

TEST_CASE("with a size of 0 or 1, an entry refuses the call or gives an answer that has a gradient") {
  const GeneralKernelsGuard general;
  sweep(shared_kernels, [](const Sample& sample) {
    std::string found;
    for (const std::int64_t n : {0, 1}) {
      try {
        run_trial(sample, sample.tensors(n, float32), {.n = n});
      } catch (const Error&) {
        continue;
      }
      found += compare_layouts(sample, n);
    }
    return found;
  });
}

TEST_CASE("an in-place form gives the plain form's result and gradients, in its first argument") {
  const GeneralKernelsGuard general;
  sweep(shared_kernels, [](const Sample& sample) -> std::string {
    if (!sample.has_form(table::in_place)) return "";
    const SampleTensors inputs = sample.tensors(usual_n, float32);
    for (const TrialOptions plain : {TrialOptions{}, {.layout = 1}, {.with_gradients = true}}) {
      if (plain.layout != 0 && departs(Departure::reads_layout, sample)) continue;
      Outcome expected = run_trial(sample, inputs, plain);
      // A comparison's bools take the target's dtype.
      expected.results.at(0).dtype = inputs[0].array.dtype;
      // With gradients the target is a copy of the input.
      if (!plain.with_gradients || !has_gradient(sample, inputs[0])) expected.inputs[0] = expected.results[0];
      TrialOptions in_place = plain;
      in_place.in_place = true;
      std::string found = difference(run_trial(sample, inputs, in_place), expected, reordered);
      if (!found.empty()) return found;
    }
    return "";
  });
}

TEST_CASE("every entry gives on a GPU what it gives on the CPU") {
  SKIP_UNLESS(on_cuda(), "needs a GPU");
  const GeneralKernelsGuard general;
  sweep(shared_kernels, [](const Sample& sample) {
    constexpr TrialOptions options{.n = 5, .with_gradients = true};
    const SampleTensors inputs = sample.tensors(options.n, float32);
    const Outcome on_gpu = run_trial(sample, inputs, options);
    const OnCpu on_cpu;
    return difference(on_gpu, run_trial(sample, inputs, options), reordered);
  });
}

TEST_CASE("a captured entry replays on new data as it runs eagerly, or the capture is refused") {
  const GeneralKernelsGuard general;
  sweep(shared_kernels, [](const Sample& sample) -> std::string {
    constexpr TrialOptions options{.with_gradients = true, .seed = 9};
    const std::vector<Tensor> tensors = place_inputs(sample, sample.tensors(usual_n, float32), options);
    LiveOutcome live;
    Graph graph;
    try {
      graph = Graph([&] { live = launch_trial(sample, tensors, options); });
    } catch (const Error& error) {
      const bool is_clear = std::string_view(error.what()).find("captur") != std::string_view::npos;
      return is_clear ? "" : words("the capture failed with: ", error.what());
    }
    for (const std::uint64_t data : {1, 2}) {
      const SampleTensors fresh = sample.tensors(usual_n, float32, data);
      for (std::size_t i = 0; i < fresh.size(); ++i) tensors[i].detach().copy_(make(fresh[i].array));
      manual_seed(options.seed);
      graph.replay();
      const Outcome replayed = read_outcome(sample, tensors, live);
      // A GPU's atomic additions have no fixed order.
      const std::string found =
          difference(replayed, run_trial(sample, fresh, options), on_cuda() ? reordered : exact);
      if (!found.empty()) return words("in replay ", data, ", ", found);
    }
    return "";
  });
}

}  // namespace
}  // namespace kiln::test
