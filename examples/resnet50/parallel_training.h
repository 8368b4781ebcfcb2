#pragma once

#include <kiln/data_parallel.h>

#include "resnet50/workloads.h"

namespace kiln::resnet50 {

/// `Training` on every rank of a group, each with a batch of its own.
class ParallelTraining {
 public:
  ParallelTraining(nn::Layer& model, const distributed::ProcessGroup& group, const WorkloadOptions& options)
      : ddp(model, group), training(model, options) {}

  /// Takes a step with the mean of the ranks' gradients, and returns this rank's loss.
  double run() {
    ddp.prepare_forward();
    return training.run();
  }

  const distributed::DistributedDataParallel<nn::Layer> ddp;
  Training training;
};

}  // namespace kiln::resnet50
