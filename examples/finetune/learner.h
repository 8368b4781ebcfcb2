#pragma once

#include <kiln/checkpoint.h>
#include <kiln/data_parallel.h>
#include <kiln/grad_scaler.h>
#include <kiln/graph.h>
#include <kiln/lr_scheduler.h>
#include <kiln/model.h>
#include <kiln/optim.h>

#include <cstdint>
#include <optional>

#include "finetune/data.h"
#include "finetune/settings.h"

namespace finetune {

/// The training step, and all the state that one step hands to the next.
class Learner {
 public:
  /// The learning rate rises and then falls over `steps`. The model must outlive it.
  Learner(kiln::Model& model, const kiln::distributed::ProcessGroup& group, const Settings& settings,
          std::int64_t steps);

  /// Returns the batch's mean loss times `weight`.
  double step(const Batch& batch, double weight = 1);

  /// Gives all ranks rank 0's running statistics, which are those that get saved.
  void share_buffers() const;

  /// What a checkpoint must hold.
  kiln::nn::CheckpointParts parts();

 private:
  kiln::Tensor learn(const Batch& batch, double weight);
  kiln::Tensor replay(const Batch& batch);

  kiln::Model& model_;
  const double clip_;
  const bool is_captured_;
  const std::optional<kiln::DType> autocast_;
  std::optional<kiln::distributed::DistributedDataParallel<kiln::Model>> parallel_;
  kiln::optim::AdamW optimizer_;
  kiln::optim::LambdaLR schedule_;
  kiln::amp::GradScaler scaler_;

  /// The step for batches of one shape, the tensors that it reads, and the one that it writes.
  kiln::Graph graph_;
  Batch graph_batch_;
  kiln::Tensor graph_loss_;
};

}  // namespace finetune
