// jacobi_worker THREADS eager|captured|loop: serves steps of Jacobi's iteration to gpt_compare.py. A step is
// two sweeps, from one grid to the other and back.

#include <kiln/graph.h>
#include <kiln/kiln.h>

#include <stdexcept>

#include "step_server.h"

namespace {

using kiln::Tensor;

constexpr std::int64_t side = 512;

void sweep_with_slices(const Tensor& from, const Tensor& to) {
  const auto at = [](const Tensor& grid, int row, int column) {
    return grid.narrow(0, row, side - 2).narrow(1, column, side - 2);
  };
  at(to, 1, 1).copy_((at(from, 0, 1) + at(from, 2, 1) + at(from, 1, 0) + at(from, 1, 2)) * 0.25);
}

void sweep_with_loop(const float* from, float* to, int threads) {
#pragma omp parallel for num_threads(threads) schedule(static)
  for (std::int64_t row = 1; row < side - 1; ++row) {
#pragma omp simd
    for (std::int64_t i = row * side + 1; i < (row + 1) * side - 1; ++i)
      to[i] = (from[i - side] + from[i + side] + from[i - 1] + from[i + 1]) * 0.25F;
  }
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string mode = argc == 3 ? argv[2] : "";
  if (mode != "eager" && mode != "captured" && mode != "loop")
    throw std::runtime_error("usage: jacobi_worker THREADS eager|captured|loop");
  const int threads = std::stoi(argv[1]);
  // The loop has the cores to itself.
  kiln::set_num_threads(mode == "loop" ? 1 : threads);
  kiln::set_default_device(kiln::Device());
  kiln::manual_seed(1);
  const Tensor a = kiln::rand({side, side});
  const Tensor b = a.clone();
  const Tensor weights = kiln::rand({side, side}) - 0.5;

  const auto with_slices = [&] {
    sweep_with_slices(a, b);
    sweep_with_slices(b, a);
  };
  const kiln::Graph graph = mode == "captured" ? kiln::Graph(with_slices) : kiln::Graph();
  std::function<void()> step = with_slices;
  if (mode == "captured") step = [&] { graph.replay(); };
  if (mode == "loop") {
    step = [threads, first = a.data_ptr<float>(), second = b.data_ptr<float>()] {
      sweep_with_loop(first, second, threads);
      sweep_with_loop(second, first, threads);
    };
  }
  std::cout << benchmark::seconds_of(step) << std::endl;
  benchmark::serve_steps(step, [&] { return (a * weights).sum().item<double>(); });
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
