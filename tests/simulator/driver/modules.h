#pragma once

#include "driver/cubin.h"
#include "driver/state.h"
#include "ptx/program.h"

namespace sim {

struct Kernel {
  const Context* context = nullptr;
  Program program;
  Cubin::Resources resources;
  int64_t launch_bound = 0;
  std::array<int64_t, 3> required_block{};
  int dynamic_shared_limit = 0;
  bool unloaded = false;

  /// The largest block whose registers fit.
  int threads_that_fit() const;
};

using Kernels = Handles<CUfunction, Kernel>;

}  // namespace sim
