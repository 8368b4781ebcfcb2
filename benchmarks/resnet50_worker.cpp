// kiln's side of resnet50_compare.py, which sends one command a line and reads one line back.
//
// Usage: resnet50_worker STATE DEVICE THREADS BATCH SIZE DTYPE train|infer eager|graph
//
// In training, a half DTYPE is autocast's.

#include <kiln/cudnn.h>
#include <kiln/kiln.h>

#include <algorithm>
#include <chrono>
#include <functional>
#include <iostream>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "peak.h"
#include "resnet50/workloads.h"

namespace {

using namespace kiln;

/// One run, which returns the numbers that both sides must agree on.
using Run = std::function<std::vector<double>()>;

double seconds_of(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// The float32 operations a second that the threads reach together.
double peak_rate() {
  std::vector<double> operations(get_num_threads());
  const double seconds = seconds_of([&] {
    std::vector<std::jthread> threads;
    threads.reserve(operations.size());
    for (double& count : operations)
      threads.emplace_back([&count] { count = benchmark::with_widest_vectors(); });
  });
  return operations[0] * static_cast<double>(operations.size()) / seconds;
}

/// The peer starts from the same weights and inputs.
void share(const resnet50::ResNet50& model, const NamedTensors& inputs, const std::string& path) {
  NamedTensors state = model.state_dict();
  for (const auto& [name, tensor] : inputs) state.insert_or_assign(name, tensor);
  save(state, path);
}

Run prepare_training(const resnet50::WorkloadOptions& options, const std::string& path) {
  const auto model = std::make_shared<resnet50::ResNet50>();
  const auto training = std::make_shared<resnet50::Training>(*model, options);
  share(*model, {{"images", training->images}, {"labels", training->labels}}, path);
  return [model, training] { return std::vector{training->run()}; };
}

Run prepare_inference(const resnet50::WorkloadOptions& options, const std::string& path) {
  resnet50::ResNet50 model;
  // Untrained, each block doubles the variance, until one class has all the probability and any two results
  // agree.
  for (const resnet50::Bottleneck* block : model.modules<resnet50::Bottleneck>())
    nn::init::constant_(block->bn3.weight, 0.2);
  const auto inference = std::make_shared<resnet50::Inference>(model, options);
  share(model, {{"frames", inference->frames}}, path);
  return [inference] {
    const std::vector<float> top = inference->run().probabilities;
    return std::vector<double>(top.begin(), top.end());
  };
}

void serve(const std::vector<std::string>& arguments) {
  set_default_device(Device(arguments.at(1)));
  set_num_threads(std::stoi(arguments.at(2)));
  const DType dtype = parse_dtype(arguments.at(5)).value();
  const resnet50::WorkloadOptions options{.batch = std::stoi(arguments.at(3)),
                                          .size = std::stoi(arguments.at(4)),
                                          .graph = arguments.at(7) == "graph",
                                          .dtype = dtype,
                                          .autocast = dtype != float32 ? std::optional(dtype) : std::nullopt};
  std::cout.precision(9);
  std::cout << "kiln on " << describe(default_device()) << std::endl;
  Run run;
  for (std::string command; std::cin >> command; std::cout << std::endl) {
    if (command == "prepare") {
      manual_seed(0);
      run = (arguments.at(6) == "train" ? prepare_training : prepare_inference)(options, arguments.at(0));
      empty_cache();
      reset_peak_memory_stats();
      for (const double number : run()) std::cout << number << ' ';
    } else if (command == "time") {
      int count = 0;
      std::cin >> count;
      std::vector<double> times(count);
      for (double& seconds : times) seconds = seconds_of(run);
      for (const double seconds : times) std::cout << seconds << ' ';
    } else if (command == "tf32") {
      std::cout << cudnn_allow_tf32();
    } else if (command == "memory") {
      std::cout << memory_stats().peak_reserved_bytes;
    } else if (command == "peak") {
      std::cout << std::max({peak_rate(), peak_rate(), peak_rate()});
    }
  }
}

}  // namespace

int main(int argc, char** argv) {
  try {
    serve({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::cerr << "resnet50_worker: " << error.what() << '\n';
    return 1;
  }
}
