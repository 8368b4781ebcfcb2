#pragma once

// The commands of kiln-resnet50. Each returns the exit status, or throws.

#include <kiln/distributed.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "resnet50/workloads.h"

namespace kiln::resnet50 {

struct ClassifyOptions {
  std::vector<std::string> photos;
  /// Files. One that is left empty is downloaded.
  std::string weights;
  std::string classes;
  DType dtype = float32;
};

int classify(const ClassifyOptions& options);

struct SpeedOptions {
  /// Empty for the default: 16 to 1 in training, and 1 in inference.
  std::vector<std::int64_t> batches;
  int iterations = 50;
  int warmups = 5;
  bool inference = false;
  /// With these, the step is data-parallel, and each rank has the whole batch size.
  std::optional<distributed::ProcessGroup> ranks;
  /// Its batch is taken from `batches`.
  WorkloadOptions workload;
};

int speed(const SpeedOptions& options);

}  // namespace kiln::resnet50
