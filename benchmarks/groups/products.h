#pragma once

// Matrix products, and the two limits of the machine that they are held against.

#include <cstdint>
#include <string>

#include "bandwidth.h"
#include "case.h"
#include "peak.h"

namespace benchmark {

#ifdef BENCHMARK_LIBTORCH
using ElementType = torch::ScalarType;
inline constexpr ElementType product_dtypes[] = {torch::kFloat32, torch::kFloat16, torch::kBFloat16};
#else
using ElementType = kiln::DType;
inline constexpr ElementType product_dtypes[] = {kiln::float32, kiln::float16, kiln::bfloat16};
#endif
inline constexpr const char* product_dtype_names[] = {"float32", "float16", "bfloat16"};

/// The cases "FMA peak" and "read bandwidth", which use neither library.
inline void add_limit_cases(Cases& cases, int threads) {
  constexpr int steps = 2'000'000;
  const auto peak = [threads]() -> Work {
    return [threads, result = input({1})] {
      on_threads(threads, [](int /*index*/) { with_widest_vectors(steps); });
      return result;
    };
  };
  cases.push_back({"limits", "FMA peak", peak, 0, with_widest_vectors(1) * steps * threads});
  const auto read = [threads]() -> Work {
    return [threads, memory = lib::ones({streamed_bytes / 4}), result = input({1})] {
      read_on_threads(memory.data_ptr(), threads);
      return result;
    };
  };
  cases.push_back({"limits", "read bandwidth", read, streamed_bytes});
}

inline void add_product_cases(Cases& cases) {
  const auto by = [](std::int64_t first, std::int64_t second) {
    return std::to_string(first) + " x " + std::to_string(second);
  };
  const auto add_square = [&](int type, std::int64_t size) {
    const auto prepare = [size, dtype = product_dtypes[type]]() -> Work {
      return [a = input({size, size}).to(dtype), b = input({size, size}).to(dtype)] { return a.matmul(b); };
    };
    cases.push_back({"products", product_dtype_names[type] + (", " + std::to_string(size)) + " cubed",
                     prepare, 0, 2 * static_cast<double>(size * size * size)});
  };
  const auto add_linear = [&](int type, std::int64_t rows, std::int64_t k, std::int64_t n) {
    const auto prepare = [=, dtype = product_dtypes[type]]() -> Work {
      return [x = input({rows, k}).to(dtype), weight = input({n, k}).to(dtype), bias = input({n}).to(dtype)] {
        return lib::linear(x, weight, bias);
      };
    };
    cases.push_back(
        {"products",
         product_dtype_names[type] + (", linear " + by(k, n)) + ", " + std::to_string(rows) + " rows",
         prepare, 0, 2 * static_cast<double>(rows * k * n)});
  };
  // As in decoding, each of many weights meets the row once.
  const auto add_row = [&](int type, std::int64_t k, std::int64_t n, bool is_transposed) {
    const std::int64_t bytes = k * n * (type == 0 ? 4 : 2);
    const std::int64_t count = (streamed_bytes + bytes - 1) / bytes;
    const auto prepare = [=, dtype = product_dtypes[type]]() -> Work {
      const Tensor first = (is_transposed ? input({n, k}) : input({k, n})).to(dtype);
      std::vector<Tensor> weights;
      weights.reserve(count);
      for (std::int64_t i = 0; i < count; ++i)
        weights.push_back(is_transposed ? first.clone().t() : first.clone());
      return [weights, x = input({1, k}).to(dtype)] {
        Tensor result;
        for (const Tensor& weight : weights) result = x.matmul(weight);
        return result;
      };
    };
    cases.push_back({"one-row",
                     product_dtype_names[type] + (", " + by(k, n)) + (is_transposed ? ", transposed" : ""),
                     prepare, static_cast<double>(bytes * count)});
  };

  for (const std::int64_t size : {128, 256, 512, 1024, 2048}) add_square(0, size);
  for (int type = 0; type < 3; ++type) {
    if (type != 0) add_square(type, 512);
    for (const std::int64_t rows : {16, 128, 2048}) {
      // libtorch takes seconds for these in half precision.
      if (type != 0 && rows == 2048) continue;
      add_linear(type, rows, 384, 1536);
      add_linear(type, rows, 768, 3072);
    }
    for (const std::int64_t n : {192, 576, 1536, 49152}) add_row(type, 576, n, true);
    add_row(type, 2048, 16384, false);
  }
}

}  // namespace benchmark
