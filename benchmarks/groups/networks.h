#pragma once

// What neural networks spend their time in.

#include "case.h"

namespace benchmark {

#ifdef BENCHMARK_LIBTORCH
/// Leaves inference mode, if that is on, since it records no gradients.
struct TrainingMode {
  TrainingMode() {
    if (c10::InferenceMode::is_enabled()) normal.emplace(false);
  }
  std::optional<c10::InferenceMode> normal;
};
inline void clear_gradient(const Tensor& parameter) { parameter.mutable_grad().reset(); }
#else
struct [[maybe_unused]] TrainingMode {};
inline void clear_gradient(const Tensor& parameter) { parameter.set_grad({}); }
#endif

/// Three layers of width 64 on a batch of 8, with gradients cleared first, as `zero_grad` does.
inline Work perceptron_step() {
  constexpr std::int64_t width = 64;
  constexpr std::int64_t batch = 8;
  const TrainingMode mode;
  std::vector<Tensor> parameters;
  for (int layer = 0; layer < 3; ++layer) {
    parameters.push_back((input({width, width}) / 8).requires_grad_());
    parameters.push_back((input({width}) / 8).requires_grad_());
  }
  return [parameters, x = input({batch, width}), target = input({batch, width})] {
    const TrainingMode step_mode;
    for (const Tensor& parameter : parameters) clear_gradient(parameter);
    Tensor y = lib::linear(x, parameters[0], parameters[1]).relu();
    y = lib::linear(y, parameters[2], parameters[3]).relu();
    y = lib::linear(y, parameters[4], parameters[5]);
    lib::mse_loss(y, target).backward();
    return parameters[0].grad();
  };
}

inline void add_network_cases(Cases& cases) {
  const auto add_rows = [&cases](const char* name, Work (*prepare)()) {
    cases.push_back({"rows", name, prepare, 2 * matrix_bytes});
  };
  add_rows("softmax", []() -> Work { return [a = input({side, side})] { return a.softmax(1); }; });
  add_rows("softmax over dimension 0", []() -> Work {
    return [a = input({side, side})] { return a.softmax(0); };
  });
  add_rows("log_softmax", []() -> Work { return [a = input({side, side})] { return a.log_softmax(1); }; });
  add_rows("layer_norm", []() -> Work {
    return [a = input({side, side}), weight = input({side}), bias = input({side})] {
      return lib::layer_norm(a, {side}, weight, bias);
    };
  });

  const auto add_product = [&cases](const char* name, std::int64_t m, std::int64_t k, std::int64_t n,
                                    bool transposed) {
    const auto prepare = [=]() -> Work {
      return [a = input({m, k}), b = transposed ? input({n, k}).t() : input({k, n})] { return a.matmul(b); };
    };
    cases.push_back({"matmul", name, prepare, 0, 2 * static_cast<double>(m * k * n)});
  };
  add_product("2048 cubed", 2048, 2048, 2048, false);
  add_product("2048 cubed, one transposed", 2048, 2048, 2048, true);
  add_product("512 cubed", 512, 512, 512, false);
  add_product("128 cubed", 128, 128, 128, false);
  add_product("a row by 4096 x 4096, transposed", 1, side, side, true);

  cases.push_back({"training", "3-layer MLP, forward and backward", perceptron_step});
}

}  // namespace benchmark
