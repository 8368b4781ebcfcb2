#pragma once

// What the operations with templates of their own share.

#include <algorithm>

#include "launch/call.h"

namespace kiln::ops {

/// A contiguous tensor as `[outer, length, inner]`, where `length` is one dimension. A 0-dim tensor has
/// length 1.
struct Lines {
  Lines(const Dims& shape, int dim) : length(size_at(shape, dim)) {
    for (int d = 0; d < shape.size(); ++d) {
      if (d != dim) (d < dim ? outer : inner) *= shape[d];
    }
  }

  std::int64_t outer = 1;
  std::int64_t length;
  std::int64_t inner = 1;
};

/// The CUDA templates step through their work by whole grids, so the grid need not cover it.
inline launch::Geometry geometry_for(std::int64_t cpu_tasks, std::int64_t cpu_cycles,
                                     std::int64_t gpu_threads) {
  constexpr std::int64_t max_blocks = 1 << 20;
  const std::int64_t blocks = std::min(launch::divide_up(gpu_threads, jit::cuda_block_threads), max_blocks);
  return {.tasks = cpu_tasks,
          .cycles = static_cast<double>(cpu_cycles),
          .grid = {static_cast<std::uint32_t>(blocks), 1, 1}};
}

}  // namespace kiln::ops
