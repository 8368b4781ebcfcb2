#pragma once

#include "launch/classify.h"
#include "launch/kernels.h"

namespace kiln::launch {

/// What `LaunchTrace` and `GeneralKernelsGuard` set.
struct ThreadOptions {
  std::vector<std::vector<LaunchRecord>*>* traces = nullptr;
  bool general_only = false;
};

inline ThreadOptions& thread_options() {
  static constinit thread_local ThreadOptions options;
  return options;
}

struct TracedLaunch {
  const Definition& definition;
  const Signature& signature;
  Device device;
  const Dims& shape;
  std::span<const View> views;
  int inputs;
  /// Null for a template of its own.
  const Space* space;
  /// Its kernel is null when nothing is launched.
  FoundKernel found;
};

/// Adds a record to each of this thread's traces.
void trace(const TracedLaunch& launch);

}  // namespace kiln::launch
