#include "finetune/learner.h"

#include <kiln/autocast.h>
#include <kiln/clip_grad.h>
#include <kiln/kiln.h>
#include <kiln/nn.h>

#include <algorithm>
#include <cmath>

namespace finetune {
namespace {

using kiln::Tensor;

std::optional<kiln::DType> autocast_dtype(const std::string& name) {
  if (name == "off") return std::nullopt;
  return name == "float16" ? kiln::float16 : kiln::bfloat16;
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
      group_(group),
      clip_(settings.clip),
      // A graph cannot hold the exchange between ranks.
      is_captured_(!settings.eager && group.size() == 1 && takes_one_size(model)),
      autocast_(autocast_dtype(settings.autocast)),
      optimizer_(model.parameters(), {.lr = settings.lr, .weight_decay = settings.weight_decay}),
      scaler_({.enabled = autocast_ == kiln::float16}),
      lr_(settings.lr),
      rise_(std::ceil(settings.warmup * steps)),
      steps_(steps) {
  // Convolutions are fastest in this layout.
  model.to(kiln::channels_last);
  if (group.size() > 1) parallel_.emplace(model, group);
}

double Learner::step(const Batch& batch, double weight) {
  optimizer_.set_lr(lr_ *
                    std::min((done_ + 1) / (rise_ + 1), (steps_ - done_) / std::max(steps_ - rise_, 1.0)));
  ++done_;
  const Tensor loss = is_captured_ ? replay(batch) : learn(batch, weight);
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

void Learner::save(const std::string& path, const kiln::NamedTensors& extra) const {
  kiln::NamedTensors all = extra;
  all.insert_or_assign("done", kiln::tensor(done_, {.dtype = kiln::float64}));
  for (const auto& [name, tensor] : scaler_.state_dict()) all.insert_or_assign("scaler." + name, tensor);
  kiln::distributed::save_checkpoint(group_, path, model_, optimizer_, all);
}

kiln::NamedTensors Learner::load(const std::string& path) {
  kiln::NamedTensors all = kiln::distributed::load_checkpoint(group_, path, model_, optimizer_);
  done_ = all["done"].item<double>();
  kiln::NamedTensors scaler;
  for (const auto& [name, tensor] : all) {
    if (name.starts_with("scaler.")) scaler.insert_or_assign(name.substr(name.find('.') + 1), tensor);
  }
  if (scaler_.is_enabled() && !scaler.empty()) scaler_.load_state_dict(scaler);
  return all;
}

}  // namespace finetune
