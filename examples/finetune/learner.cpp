#include "finetune/learner.h"

#include <kiln/autocast.h>
#include <kiln/clip_grad.h>
#include <kiln/kiln.h>
#include <kiln/nn.h>

#include <algorithm>
#include <cmath>
#include <string>

namespace finetune {
namespace {

using kiln::Tensor;

std::optional<kiln::DType> autocast_dtype(const std::string& name) {
  if (name == "off") return std::nullopt;
  return name == "float16" ? kiln::float16 : kiln::bfloat16;
}

/// The share of the peak learning rate at each step. Neither the first step's nor the last one's is zero.
kiln::optim::LambdaLR::Factor rise_and_fall(double warmup, double steps) {
  return [steps, rise = std::ceil(warmup * steps)](std::int64_t number) {
    const auto step = static_cast<double>(number);
    return std::min((step + 1) / (rise + 1), (steps - step) / std::max(steps - rise, 1.0));
  };
}

/// Texts change their length from step to step, and capturing each anew would cost more than it saves.
bool takes_one_size(const kiln::Model& model) {
  return std::ranges::all_of(
      model.inputs(), [](const kiln::TensorSpec& input) { return std::ranges::count(input.sizes, -1) == 1; });
}

}  // namespace

Learner::Learner(kiln::Model& model, const kiln::distributed::ProcessGroup& group, const Settings& settings,
                 std::int64_t steps)
    : model_(model),
      clip_(settings.clip),
      // A graph cannot hold the exchange between ranks.
      is_captured_(!settings.eager && group.size() == 1 && takes_one_size(model)),
      autocast_(autocast_dtype(settings.autocast)),
      optimizer_(model.parameters(), {.lr = settings.lr, .weight_decay = settings.weight_decay}),
      schedule_(optimizer_, rise_and_fall(settings.warmup, static_cast<double>(steps))),
      scaler_({.enabled = autocast_ == kiln::float16}) {
  // Convolutions are fastest in this layout.
  model.to(kiln::channels_last);
  if (group.size() > 1) parallel_.emplace(model, group);
}

double Learner::step(const Batch& batch, double weight) {
  const Tensor loss = is_captured_ ? replay(batch) : learn(batch, weight);
  schedule_.step();
  return loss.item<double>();
}

Tensor Learner::learn(const Batch& batch, double weight) {
  share_buffers();
  Tensor loss;
  {
    const kiln::AutocastGuard autocast({.dtype = autocast_, .enabled = autocast_.has_value()});
    loss = kiln::cross_entropy(model_(batch.inputs)[0], batch.labels) * weight;
  }
  scaler_.scale(loss).backward();
  scaler_.unscale_(optimizer_);
  if (clip_ > 0) kiln::nn::utils::clip_grad_norm_(model_.parameters(), clip_);
  scaler_.step(optimizer_);
  scaler_.update();
  optimizer_.zero_grad();
  return loss.detach();
}

Tensor Learner::replay(const Batch& batch) {
  if (std::ranges::equal(batch.inputs, graph_batch_.inputs, {}, &Tensor::shape, &Tensor::shape)) {
    for (std::size_t i = 0; i < batch.inputs.size(); ++i) graph_batch_.inputs[i].copy_(batch.inputs[i]);
    graph_batch_.labels.copy_(batch.labels);
  } else {
    // Each graph has memory of its own, so only one is kept.
    graph_ = {};
    graph_batch_ = {.inputs = {}, .labels = batch.labels.clone()};
    for (const Tensor& input : batch.inputs) graph_batch_.inputs.push_back(input.clone());
    graph_ = kiln::Graph([&] { graph_loss_ = learn(graph_batch_, 1); });
  }
  graph_.replay();
  return graph_loss_;
}

void Learner::share_buffers() const {
  if (parallel_) parallel_->prepare_forward();
}

kiln::nn::CheckpointParts Learner::parts() {
  return {{"model", model_}, {"optimizer", optimizer_}, {"schedule", schedule_}, {"scaler", scaler_}};
}

}  // namespace finetune
