#pragma once

// What the workers of gpt_compare.py and schedules_gpu.py share.

#include <kiln/kiln.h>

#include <chrono>
#include <functional>
#include <iostream>
#include <string>

namespace benchmark {

inline double seconds_of(const std::function<void()>& step, int count = 1) {
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < count; ++i) step();
  kiln::synchronize();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// Answers each line "time N" with the seconds of N steps, and "check N" with the fingerprint after N steps.
inline void serve_steps(const std::function<void()>& step, const std::function<double()>& fingerprint) {
  std::cout.precision(12);
  std::string command;
  for (int count = 0; std::cin >> command >> count;) {
    const double seconds = seconds_of(step, count);
    std::cout << (command == "check" ? fingerprint() : seconds) << std::endl;
  }
}

}  // namespace benchmark
