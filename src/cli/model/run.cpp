// Running and timing a model on inputs from files.

#include <fmt/core.h>
#include <strings.h>

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <fstream>

#include "cli/model/commands.h"
#include "cli/model/profile.h"
#include "kiln/autograd.h"
#include "kiln/error.h"
#include "kiln/memory.h"

namespace kiln::cli {
namespace {

bool has_extension(const std::string& path, const char* extension) {
  return strcasecmp(std::filesystem::path(path).extension().c_str(), extension) == 0;
}

NamedTensors read_input(const Model& model, const std::string& argument) {
  const std::size_t equals = argument.find('=');
  if (equals != std::string::npos && !std::filesystem::exists(argument))
    return {{argument.substr(0, equals), load(argument.substr(equals + 1))}};
  if (!has_extension(argument, ".npy")) return load_tensors(argument);
  if (model.inputs().size() != 1)
    throw Error(fmt::format("the model has {} inputs, so write NAME={} to say which this is",
                            model.inputs().size(), argument));
  return {{model.inputs()[0].name, load(argument)}};
}

NamedTensors read_inputs(const Model& model, const std::vector<std::string>& arguments) {
  NamedTensors inputs;
  for (const std::string& argument : arguments) {
    for (const auto& [name, tensor] : read_input(model, argument)) {
      if (inputs.contains(name)) throw Error(fmt::format("the input '{}' is given twice", name));
      inputs.insert_or_assign(name, tensor);
    }
  }
  return inputs;
}

/// `getrusage` would count the parent's memory from before `exec`.
double peak_resident_bytes() {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != "VmHWM:") {
  }
  double kilobytes = 0;
  status >> kilobytes;
  return kilobytes * 1024;
}

template <class Work>
double milliseconds_of(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  synchronize();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
}

/// Timing each step costs time, so these are other calls than those that the median is of.
void profile_calls(const Model& model, const NamedTensors& inputs, std::size_t calls, const Timing& timing) {
  constexpr std::size_t max_calls = 200;
  Profile profile;
  for (std::size_t i = 0; i < std::min(calls, max_calls); ++i) {
    std::optional<ScheduleProfile> steps;
    const double milliseconds = milliseconds_of([&] {
      steps.emplace();
      model(inputs);
    });
    profile.add_call(steps->steps(), milliseconds / 1000);
  }
  if (profile.is_empty())
    throw Error(get_schedule() == "0"
                    ? "a profile needs a schedule; KILN_SCHEDULE=0,+memory makes one that joins nothing"
                    : "the model ran no scheduled step, so there is nothing to profile");
  if (timing.profiles) fmt::print("{}", profile.tables());
  if (!timing.trace.empty()) profile.save_trace(timing.trace);
}

}  // namespace

int run_model(const ModelArguments& arguments, const std::string& output) {
  const Model model = load_model(arguments.model, arguments.options);
  const std::vector<TensorSpec> specs = model.outputs();
  const bool is_one_array = has_extension(output, ".npy");
  if (!output.empty() && !(is_one_array ? specs.size() == 1 : has_extension(output, ".safetensors")))
    throw Error(
        fmt::format("cannot save {} outputs to {}: name a .safetensors file, or for one output a .npy file",
                    specs.size(), output));
  const NoGradGuard no_grad;
  const std::vector<Tensor> results = model(read_inputs(model, arguments.inputs));
  synchronize();
  std::vector<NamedTensors::Item> named;
  named.reserve(results.size());
  for (const Tensor& result : results) named.emplace_back(specs[named.size()].name, result);
  if (output.empty()) {
    for (const auto& [name, tensor] : named)
      fmt::print("{}: {} {}\n{}\n", name, to_string(tensor.dtype()), to_string(tensor.shape()),
                 to_string(tensor));
  } else if (is_one_array) {
    save(results[0], output);
  } else {
    save(NamedTensors(std::move(named)), output);
  }
  return 0;
}

int time_model(const ModelArguments& arguments, const Timing& timing) {
  std::optional<Model> model;
  const double loading =
      milliseconds_of([&] { model.emplace(load_model(arguments.model, arguments.options)); });
  const NamedTensors inputs = read_inputs(*model, arguments.inputs);
  const NoGradGuard no_grad;
  const auto time_a_call = [&] { return milliseconds_of([&] { model->forward(inputs); }); };
  const double first = time_a_call();
  std::vector<double> times;
  for (double total = 0;
       timing.iterations > 0 ? std::ssize(times) < timing.iterations : (total < 2000 || times.size() < 5);)
    total += times.emplace_back(time_a_call());
  std::sort(times.begin(), times.end());

  std::string memory = fmt::format("{:.1f} MB", peak_resident_bytes() / 1e6);
  if (model->device().is_cuda())
    memory += fmt::format(", and {:.1f} MB on the GPU",
                          static_cast<double>(memory_stats(model->device()).peak_allocated_bytes) / 1e6);
  fmt::print("{} calls on {}\n", times.size(), describe(model->device()));
  fmt::print("median: {:.3f} ms, p99: {:.3f} ms, first call: {:.3f} ms, load: {:.3f} ms, peak memory: {}\n",
             times[times.size() / 2], times[times.size() * 99 / 100], first, loading, memory);
  if (timing.profiles || !timing.trace.empty()) profile_calls(*model, inputs, times.size(), timing);
  return 0;
}

}  // namespace kiln::cli
