// A program of more than 100 kernels, for scripts/benchmark-start. It prints one result that depends on them
// all, and how many it loaded.

#include <kiln/kiln.h>

#include <iostream>

int main() {
  const kiln::Tensor values = kiln::linspace(0.1, 0.9, 1024);
  kiln::Tensor total = kiln::zeros({});
  for (const kiln::DType dtype : {kiln::float16, kiln::bfloat16, kiln::float32, kiln::float64}) {
    const kiln::Tensor x = values.to(dtype);
    for (const char* name : {"abs", "neg", "floor", "sqrt", "rsqrt", "reciprocal", "square", "exp", "log",
                             "log1p", "sin", "cos", "tanh", "erf", "sigmoid", "relu"}) {
      total += kiln::call(name, {x}).mean();
    }
    for (const char* name : {"add", "sub", "mul", "div", "pow", "atan2", "maximum", "minimum"}) {
      total += kiln::call(name, {x, x}).mean();
    }
  }
  const auto result = total.item<float>();
  const kiln::KernelStats stats = kiln::kernel_stats();
  std::cout << result << ' ' << stats.compiled << ' ' << stats.from_disk << ' ' << stats.from_bundle << '\n';
}
