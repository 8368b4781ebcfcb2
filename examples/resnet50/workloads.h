#pragma once

// What `speed` and the benchmark time. Both work on the default device, on random inputs that are already
// there.

#include <kiln/grad_scaler.h>
#include <kiln/graph.h>

#include <cstdint>
#include <optional>
#include <vector>

#include "resnet50/folded.h"
#include "resnet50/model.h"

namespace kiln::resnet50 {

struct WorkloadOptions {
  std::int64_t batch = 1;
  /// The images' height and width.
  std::int64_t size = 224;
  /// Captures the work once, and replays it.
  bool graph = false;
  /// Inference only.
  DType dtype = float32;
  /// Training only. With float16 the gradients are scaled too.
  std::optional<DType> autocast{};
};

/// Forward, cross-entropy, backward, the update, and clearing the gradients. The loss stays on the device.
Tensor train_step(const nn::Layer& model, optim::Optimizer& optimizer, const Tensor& images,
                  const Tensor& labels);

/// Trains a model, which must outlive it, on one batch.
class Training {
 public:
  Training(const nn::Layer& model, const WorkloadOptions& options);

  /// Takes a step, and returns its loss.
  double run();

  const Tensor images;
  const Tensor labels;

 private:
  Tensor step();

  const nn::Layer& model_;
  optim::SGD optimizer_;
  std::optional<DType> autocast_;
  amp::GradScaler scaler_;
  Tensor loss_;
  Graph graph_;
};

/// Classes and their probabilities, the likeliest first; for several frames, one frame after another.
struct Prediction {
  std::vector<std::int64_t> classes;
  std::vector<float> probabilities;
};

Prediction to_host(const ValuesIndices& top);

/// Serves requests, from uint8 frames to their top five classes on the host.
class Inference {
 public:
  Inference(const ResNet50& model, const WorkloadOptions& options);

  Prediction run();

  const Tensor frames;

 private:
  FoldedResNet50 model_;
  ValuesIndices top_;
  Graph graph_;
};

}  // namespace kiln::resnet50
