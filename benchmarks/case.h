#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "library.h"

namespace benchmark {

using lib::Tensor;

struct Work {
  Work() = default;
  template <std::invocable Run>
  Work(Run repetition, std::function<void()> restore = {})
      : run(std::move(repetition)), reset(std::move(restore)) {}

  /// One repetition. The results of the first are compared between the libraries.
  std::function<Tensor()> run;
  /// If set, restores the inputs before each repetition, untimed. Only for work far longer than reading a
  /// clock.
  std::function<void()> reset;
  /// What a repetition's outputs and gradients take, which its extra memory leaves out.
  double result_bytes = 0;
};

struct Case {
  /// Cases of one group share a table and a geometric mean.
  std::string group;
  std::string name;
  /// Makes the inputs, untimed.
  std::function<Work()> prepare;
  /// The least memory traffic that a repetition needs, for the share of memcpy's bandwidth.
  double bytes = 0;
  /// Its floating-point operations, for GFLOP/s.
  double flops = 0;
};

using Cases = std::vector<Case>;

/// The large cases use float32 matrices with this many rows and columns.
inline constexpr std::int64_t side = 4096;
inline constexpr double matrix_bytes = side * side * sizeof(float);

/// float32 noise on [-2, 2), the same in both libraries and different in each call of one `prepare`.
Tensor input(const std::vector<std::int64_t>& shape);

}  // namespace benchmark
