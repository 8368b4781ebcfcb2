#include "resnet50/workloads.h"

#include <kiln/kiln.h>

namespace kiln::resnet50 {

Tensor train_step(const nn::Layer& model, optim::Optimizer& optimizer, const Tensor& images,
                  const Tensor& labels) {
  const Tensor loss = cross_entropy(model(images), labels);
  loss.backward();
  optimizer.step();
  optimizer.zero_grad();
  return loss.detach();
}

Training::Training(const nn::Layer& model, const WorkloadOptions& options)
    : images(randn({options.batch, 3, options.size, options.size})),
      labels(randint(0, 1000, {options.batch})),
      model_(model),
      optimizer_(model.parameters(), {.lr = 1e-3, .momentum = 0.9}),
      autocast_(options.autocast),
      scaler_({.enabled = autocast_ == float16}) {
  if (options.graph) graph_ = Graph([this] { loss_ = step(); });
}

Tensor Training::step() {
  if (!autocast_) return train_step(model_, optimizer_, images, labels);
  Tensor loss;
  {
    const AutocastGuard autocast(*autocast_);
    loss = cross_entropy(model_(images), labels);
  }
  scaler_.scale(loss).backward();
  scaler_.step(optimizer_);
  scaler_.update();
  optimizer_.zero_grad();
  return loss.detach();
}

double Training::run() {
  if (!graph_.defined()) return step().item<double>();
  graph_.replay();
  return loss_.item<double>();
}

Prediction to_host(const ValuesIndices& top) {
  return {top.indices.to_vector<std::int64_t>(), top.values.to_vector<float>()};
}

Inference::Inference(const ResNet50& model, const WorkloadOptions& options)
    : frames(randint(0, 256, {options.batch, options.size, options.size, 3}, {.dtype = uint8})),
      model_(model, options.dtype) {
  if (options.graph) graph_ = Graph([this] { top_ = model_.top_five(frames); });
}

Prediction Inference::run() {
  if (!graph_.defined()) return to_host(model_.top_five(frames));
  graph_.replay();
  return to_host(top_);
}

}  // namespace kiln::resnet50
