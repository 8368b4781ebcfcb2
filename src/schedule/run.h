#pragma once

// Submitting a plan's steps to this thread's stream.

#include "schedule/plan.h"

namespace kiln::schedule {

/// A visible buffer with no storage of its own, and the one that it has in this run.
struct Binding {
  int buffer;
  Storage* storage;
};

/// The plan's temporaries have been placed, and its kernels named. Any number of threads may run one plan.
void run_plan(const Plan& plan, std::span<const Binding> bindings, bool may_profile = false);

/// The run as a list of launches, or a CUDA graph, that owns the temporaries' memory but no other.
std::unique_ptr<backend::CaptureStream> keep_launches(const Plan& plan, std::span<const Binding> bindings);

struct MissingKernel {
  const Step* step;
  std::exception_ptr error;
};

/// Loads the kernels that a run will need, compiling them side by side, and returns those that cannot be had.
std::vector<MissingKernel> load_kernels(const Plan& plan);

/// Only tells the manifest of them.
void note_kernels(const Plan& plan);

}  // namespace kiln::schedule
