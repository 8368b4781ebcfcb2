// Runs benchmark cases for compare.py, which sends one command a line and reads one line of answer:
//
//   list        each case as GROUP|NAME|BYTES|FLOPS, separated by tabs
//   prepare I   makes case I's inputs, runs it once and answers with a fingerprint of the result
//   time N      the seconds that N repetitions take
//   memory      the bytes by which one repetition raises the resident memory, beyond its results
//
// To add a group, write a file in groups/ and call it from all_cases().

#include <malloc.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstring>
#include <fstream>
#include <iostream>
#include <string_view>
#include <thread>

#include "case.h"
#include "groups/attention.h"
#include "groups/convolutions.h"
#include "groups/fusion.h"
#include "groups/large.h"
#include "groups/networks.h"
#include "groups/products.h"
#include "groups/small.h"

#ifdef BENCHMARK_LIBTORCH
#include <torch/version.h>
#endif

namespace benchmark {
namespace {

std::uint64_t noise_state = 0;

/// On [0, 1).
float next_noise() {
  noise_state = noise_state * 6364136223846793005U + 1442695040888963407U;
  return static_cast<float>(noise_state >> 40) * 0x1p-24F;
}

Work prepare_memcpy(int threads) {
  return [threads, to = matrix(), from = matrix()] {
    const auto share = static_cast<std::size_t>(matrix_bytes) / threads;
    const auto copy_share = [&](int index) {
      std::memcpy(static_cast<char*>(to.data_ptr()) + index * share,
                  static_cast<const char*>(from.data_ptr()) + index * share, share);
    };
    std::vector<std::jthread> helpers;
    for (int index = 1; index < threads; ++index) helpers.emplace_back(copy_share, index);
    copy_share(0);
    return to;
  };
}

Cases all_cases(int threads) {
  Cases cases{{"memcpy", "memcpy", [threads] { return prepare_memcpy(threads); }, 2 * matrix_bytes}};
  add_limit_cases(cases, threads);
  add_small_cases(cases);
  add_large_cases(cases);
  add_fusion_cases(cases);
  add_network_cases(cases);
  add_convolution_cases(cases);
  add_product_cases(cases);
  add_attention_cases(cases);
  return cases;
}

/// The count, the norm, and a sum with weights of either sign, which a misplaced element changes.
void print_fingerprint(const Tensor& result) {
  const Tensor dense = result.detach().to(product_dtypes[0]).contiguous();
  const float* values = dense.data_ptr<float>();
  double squares = 0;
  double weighted = 0;
  for (std::int64_t i = 0, count = dense.numel(); i < count; ++i) {
    squares += static_cast<double>(values[i]) * values[i];
    weighted += values[i] * (2.0 * next_noise() - 1);
  }
  std::cout << dense.numel() << ' ' << std::sqrt(squares) << ' ' << weighted;
}

double seconds_for(const Work& work, std::int64_t repetitions) {
  const std::int64_t batch = work.reset ? 1 : repetitions;
  std::chrono::duration<double> total{};
  for (std::int64_t done = 0; done < repetitions; done += batch) {
    if (work.reset) work.reset();
    const auto start = std::chrono::steady_clock::now();
    for (std::int64_t i = 0; i < batch; ++i) work.run();
    total += std::chrono::steady_clock::now() - start;
  }
  return total.count();
}

double peak_resident_bytes() {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word && word != "VmHWM:";) continue;
  double kibibytes = 0;
  status >> kibibytes;
  return 1024 * kibibytes;
}

double extra_bytes_of(const Work& work) {
#ifndef BENCHMARK_LIBTORCH
  kiln::empty_cache();
#endif
  malloc_trim(0);
  // This lowers the peak to what is resident.
  std::ofstream("/proc/self/clear_refs") << "5";
  const double before = peak_resident_bytes();
  work.run();
  return std::max(peak_resident_bytes() - before - work.result_bytes, 0.0);
}

void serve(const Cases& cases) {
  Work work;
  std::cout.precision(12);
  for (std::string command; std::cin >> command; std::cout << std::endl) {
    std::int64_t number = 0;
    if (command == "list") {
      for (const Case& each : cases) {
        std::cout << each.group << '|' << each.name << '|' << each.bytes << '|' << each.flops << '\t';
      }
    } else if (command == "prepare" && std::cin >> number) {
      noise_state = 0;
      work = {};
      work = cases.at(number).prepare();
      print_fingerprint(work.run());
    } else if (command == "time" && std::cin >> number) {
      // Wakes the threads and refills the caches after the other library's turn.
      seconds_for(work, 1);
      std::cout << seconds_for(work, number);
    } else if (command == "memory") {
      std::cout << extra_bytes_of(work);
    }
  }
}

}  // namespace

Tensor input(const std::vector<std::int64_t>& shape) {
  Tensor result = lib::empty(shape);
  float* values = result.data_ptr<float>();
  for (std::int64_t i = 0, count = result.numel(); i < count; ++i) values[i] = 4 * next_noise() - 2;
  return result;
}

}  // namespace benchmark

int main(int argc, char** argv) {
  if (argc < 2) {
    std::cerr << "usage: " << argv[0] << " THREADS [--inference-mode]; scripts/benchmark runs this\n";
    return 2;
  }
  const int threads = std::stoi(argv[1]);
  lib::set_num_threads(threads);
#ifdef BENCHMARK_LIBTORCH
  const c10::InferenceMode mode(argc > 2 && std::string_view(argv[2]) == "--inference-mode");
  std::cout << "libtorch " TORCH_VERSION << std::endl;
#else
  std::cout << "kiln on " << kiln::describe(kiln::default_device()) << std::endl;
#endif
  benchmark::serve(benchmark::all_cases(threads));
}
