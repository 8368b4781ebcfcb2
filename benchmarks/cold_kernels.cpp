// Prints, for a few elementwise kernels, the seconds that the host compiler and NVRTC take. The cache must be
// empty. NVRTC's column is left out where it is missing.

#include <kiln/kiln.h>

#include <chrono>
#include <iostream>

namespace {

template <class Work>
double seconds_for(Work work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace

int main() {
  const kiln::Tensor x = kiln::tensor(std::vector<float>(1024, 0.5F));
  const kiln::LaunchTrace trace;
  for (const std::string name : {"add", "mul", "div", "maximum", "lt", "neg", "sqrt", "exp", "tanh"}) {
    const bool is_unary = name == "neg" || name == "sqrt" || name == "exp" || name == "tanh";
    const std::vector<kiln::Operand> operands(is_unary ? 1 : 2, x);
    // The whole first call: generating, compiling, storing and loading.
    std::cout << seconds_for([&] { kiln::call(name, operands); });
    try {
      const double nvrtc = seconds_for([&] { trace.records().back().ptx("sm_90"); });
      std::cout << ' ' << nvrtc;
    } catch (const kiln::Error& error) {
      std::cerr << error.what() << '\n';
    }
    std::cout << '\n';
  }
}
