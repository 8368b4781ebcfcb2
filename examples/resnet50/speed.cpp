#include <fmt/core.h>
#include <kiln/kiln.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <numeric>

#include "resnet50/commands.h"
#include "resnet50/parallel_training.h"

namespace kiln::resnet50 {
namespace {

/// Each run ends by reading a result, so the device has finished when it returns.
template <class Workload>
std::vector<double> milliseconds_of_runs(Workload& workload, int count) {
  std::vector<double> times;
  for (int i = 0; i < count; ++i) {
    const auto start = std::chrono::steady_clock::now();
    workload.run();
    times.push_back(
        std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count());
  }
  return times;
}

/// The least time that is no less than that share of the sorted times.
double percentile(const std::vector<double>& sorted, std::size_t percent) {
  return sorted[(sorted.size() * percent + 99) / 100 - 1];
}

std::string describe_input(const WorkloadOptions& options) {
  const std::string shape = fmt::format("input_shape=[{0}, 3, {1}, {1}]", options.batch, options.size);
  return options.autocast ? fmt::format("autocast to {}, {}", to_string(*options.autocast), shape) : shape;
}

template <class Workload>
double total_milliseconds(Workload& workload, const SpeedOptions& options) {
  milliseconds_of_runs(workload, options.warmups);
  const std::vector<double> times = milliseconds_of_runs(workload, options.iterations);
  return std::accumulate(times.begin(), times.end(), 0.0);
}

void print_step_time(double total, const SpeedOptions& options, const std::string& details) {
  fmt::print("kiln resnet50 time: {:.1f}ms (= {:.1f}ms / {}, {})\n", total / options.iterations, total,
             options.iterations, details);
}

void time_training(const SpeedOptions& options, const WorkloadOptions& workload) {
  const ResNet50 model;
  Training training(model, workload);
  print_step_time(total_milliseconds(training, options), options, describe_input(workload));
}

void time_parallel_training(const SpeedOptions& options, const WorkloadOptions& workload) {
  const distributed::ProcessGroup& ranks = *options.ranks;
  ResNet50 model;
  ParallelTraining training(model, ranks, workload);
  const Tensor slowest = tensor(total_milliseconds(training, options), {.dtype = float64, .device = "cpu"});
  ranks.all_reduce(slowest, distributed::ReduceOp::max);
  if (ranks.rank() != 0) return;
  print_step_time(slowest.item<double>(), options,
                  fmt::format("{}, ddp, world size={}", describe_input(workload), ranks.size()));
}

void time_inference(const SpeedOptions& options, const WorkloadOptions& workload) {
  // Without a bundle, the first request loads or compiles the kernels.
  if (const char* bundle = std::getenv("KILN_BUNDLE"); bundle != nullptr && *bundle != '\0') preload();
  Inference inference(ResNet50(), workload);
  synchronize();
  const double first = milliseconds_of_runs(inference, 1)[0];
  milliseconds_of_runs(inference, options.warmups);
  std::vector<double> times = milliseconds_of_runs(inference, options.iterations);
  std::sort(times.begin(), times.end());
  fmt::print("kiln resnet50 latency: median {:.3f}ms, p99 {:.3f}ms, first {:.3f}ms ({} requests, {}, {})\n",
             percentile(times, 50), percentile(times, 99), first, options.iterations,
             to_string(workload.dtype), describe_input(workload));
}

}  // namespace

int speed(const SpeedOptions& options) {
  std::vector<std::int64_t> batches = options.batches;
  if (batches.empty())
    batches = options.inference ? std::vector<std::int64_t>{1} : std::vector<std::int64_t>{16, 8, 4, 2, 1};
  for (const std::int64_t batch : batches) {
    WorkloadOptions workload = options.workload;
    workload.batch = batch;
    manual_seed(options.ranks ? options.ranks->rank() : 0);
    if (options.inference) {
      time_inference(options, workload);
    } else if (options.ranks) {
      time_parallel_training(options, workload);
    } else {
      time_training(options, workload);
    }
    std::fflush(stdout);
    empty_cache();
  }
  return 0;
}

}  // namespace kiln::resnet50
