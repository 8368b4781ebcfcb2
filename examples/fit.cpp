// Fits y = a * exp(-b * t) * cos(c * t) to noisy samples by gradient descent. The loss is one kernel, its
// derivative another, and so is the update of each parameter.

#include <kiln/kiln.h>

#include <array>
#include <cstdio>
#include <exception>
#include <iostream>

#include "common/choose_device.h"

namespace {

using kiln::Tensor;

constexpr std::array<double, 3> truth{2.0, 0.4, 3.0};
constexpr double noise = 0.1;

// A generic lambda serves both tensors and the tracer.
const auto curve = [](auto t, auto a, auto b, auto c) { return a * exp(-b * t) * cos(c * t); };

/// Returns whether the fit found the parameters that made the data.
bool fit() {
  kiln::manual_seed(0);
  const Tensor t = kiln::linspace(0, 4, 2000);
  const Tensor y = curve(t, truth[0], truth[1], truth[2]) + noise * kiln::randn_like(t);

  const auto loss_of = kiln::fuse(
      [](auto t, auto y, auto a, auto b, auto c) { return (curve(t, a, b, c) - y).square().mean(); });
  const auto descend = kiln::fuse([](auto value, auto grad, auto rate) { return value - rate * grad; });

  std::array<Tensor, 3> parameters{kiln::tensor(1.0), kiln::tensor(1.0), kiln::tensor(2.5)};
  const auto& [a, b, c] = parameters;
  constexpr int steps = 300;
  for (int step = 0; step <= steps; ++step) {
    for (const Tensor& parameter : parameters) parameter.requires_grad_();
    const Tensor loss = loss_of(t, y, a, b, c);
    loss.backward();
    if (step % 50 == 0) {
      std::printf("step %3d  loss %.4f  a %.3f  b %.3f  c %.3f\n", step, loss.item<double>(),
                  a.item<double>(), b.item<double>(), c.item<double>());
    }
    // The rate is a launch argument, so changing it compiles nothing.
    const double rate = 0.3 * (1 - 0.5 * step / steps);
    for (Tensor& parameter : parameters) parameter = descend(parameter.detach(), parameter.grad(), rate);
  }

  std::printf("the data came from     a %.3f  b %.3f  c %.3f, with noise of variance %.4f\n", truth[0],
              truth[1], truth[2], noise * noise);
  return kiln::stack({a, b, c}).allclose(kiln::tensor({truth[0], truth[1], truth[2]}), 0.05);
}

}  // namespace

int main() {
  try {
    kiln::examples::choose_device();
    if (fit()) return 0;
    std::cerr << "fit: the parameters did not converge\n";
  } catch (const std::exception& error) {
    std::cerr << "fit: " << error.what() << '\n';
  }
  return 1;
}
