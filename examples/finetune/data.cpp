#include "finetune/data.h"

#include <fmt/core.h>
#include <kiln/data_parallel.h>
#include <kiln/kiln.h>

#include <algorithm>
#include <stdexcept>

namespace finetune {
namespace {

using kiln::Tensor;
using kiln::TensorSpec;

/// Lengths are rounded up to this, so that few of them occur and their schedules are used again.
constexpr std::int64_t length_unit = 8;

std::int64_t count_classes(const kiln::Model& model) {
  const std::vector<TensorSpec> outputs = model.outputs();
  if (outputs.empty() || outputs[0].sizes.size() != 2 || outputs[0].sizes[1] < 2)
    throw std::runtime_error("the model is no classifier: its first output must be [examples, classes]");
  return outputs[0].sizes[1];
}

bool fits(const Tensor& tensor, const TensorSpec& spec) {
  return tensor.dtype() == spec.dtype &&
         std::ranges::equal(tensor.shape(), spec.sizes, [](std::int64_t size, std::int64_t wanted) {
           return wanted < 0 || size == wanted;
         });
}

Tensor take(const kiln::NamedTensors& file, const std::string& path, const TensorSpec& spec) {
  if (spec.sizes.size() == 0 || spec.sizes[0] >= 0) {
    throw std::runtime_error(
        fmt::format("the model's input {} needs a first dimension that varies; export it with dynamic_shapes",
                    to_string(spec)));
  }
  if (!file.contains(spec.name))
    throw std::runtime_error(fmt::format("'{}' lacks the tensor {}", path, to_string(spec)));
  Tensor tensor = file[spec.name];
  if (!fits(tensor, spec)) {
    throw std::runtime_error(fmt::format("'{}' needs {}, but has {} {}", path, to_string(spec),
                                         kiln::to_string(tensor.dtype()), to_string(tensor.shape())));
  }
  return tensor;
}

void check_labels(const Tensor& labels, const std::string& path, std::int64_t classes) {
  const std::vector<std::int64_t> all = labels.to_vector<std::int64_t>();
  if (all.empty()) throw std::runtime_error(fmt::format("'{}' holds no examples", path));
  const auto wrong = std::ranges::find_if(all, [&](auto label) { return label < 0 || label >= classes; });
  if (wrong == all.end()) return;
  throw std::runtime_error(fmt::format("'{}' has the label {} in row {}, but the model's classes are 0 to {}",
                                       path, *wrong, wrong - all.begin(), classes - 1));
}

/// Up to the last column that any row attends to.
std::int64_t needed_length(const Tensor& mask) {
  const std::vector<std::int64_t> is_used = (mask != 0).sum(0).to_vector<std::int64_t>();
  std::int64_t length = mask.size(1);
  while (length > 1 && is_used[length - 1] == 0) --length;
  return std::min(mask.size(1), (length + length_unit - 1) / length_unit * length_unit);
}

}  // namespace

Dataset::Dataset(const std::string& path, const kiln::Model& model) : device_(model.device()) {
  const kiln::NamedTensors file = kiln::load_safetensors(path, {.device = "cpu"});
  all_.labels = take(file, path, {"labels", kiln::int64, {-1}, {"examples"}});
  check_labels(all_.labels, path, count_classes(model));

  bool are_all_texts = true;
  for (const TensorSpec& spec : model.inputs()) {
    if (spec.name == "attention_mask") mask_ = all_.inputs.size();
    const Tensor& input = all_.inputs.emplace_back(take(file, path, spec));
    if (input.size(0) != size()) {
      throw std::runtime_error(
          fmt::format("'{}' has {} labels for {} rows of {}", path, size(), input.size(0), spec.name));
    }
    are_all_texts &= input.dim() == 2 && spec.sizes[1] < 0 && input.size(1) == all_.inputs[0].size(1);
  }
  if (!are_all_texts) mask_.reset();
}

Batch Dataset::batch(std::span<const std::int64_t> rows) const {
  const Tensor index = kiln::tensor(std::vector(rows.begin(), rows.end()), {.device = "cpu"});
  const std::int64_t length = mask_ ? needed_length(all_.inputs[*mask_].index_select(0, index)) : 0;
  Batch batch{.inputs = {}, .labels = all_.labels.index_select(0, index).to(device_)};
  for (const Tensor& input : all_.inputs)
    batch.inputs.push_back((mask_ ? input.narrow(1, 0, length) : input).index_select(0, index).to(device_));
  return batch;
}

Dealer::Dealer(std::int64_t examples, std::int64_t batch, std::uint64_t seed,
               const kiln::distributed::ProcessGroup& group)
    : examples_(examples),
      steps_per_epoch_((examples + batch - 1) / batch),
      seed_(seed),
      rank_(group.rank()),
      ranks_(group.size()) {
  if (examples / steps_per_epoch_ >= ranks_) return;
  throw std::runtime_error(fmt::format("{} ranks cannot share a batch of {}; raise --batch, or start fewer",
                                       ranks_, examples / steps_per_epoch_));
}

Share Dealer::share(std::int64_t step) {
  if (epoch_ != step / steps_per_epoch_) {
    epoch_ = step / steps_per_epoch_;
    // The whole order, since a sampler's equal shares would repeat some examples.
    order_ = kiln::distributed::DistributedSampler(examples_, 0, 1, {.seed = seed_}).indices(epoch_);
  }
  // The larger batches come first.
  const auto start_of = [&](std::int64_t number) {
    return number * (examples_ / steps_per_epoch_) + std::min(number, examples_ % steps_per_epoch_);
  };
  const std::int64_t first = start_of(step % steps_per_epoch_);
  const std::int64_t end = start_of(step % steps_per_epoch_ + 1);
  Share share;
  for (std::int64_t i = first + rank_; i < end; i += ranks_) share.rows.push_back(order_[i]);
  share.weight = static_cast<double>(std::ssize(share.rows) * ranks_) / static_cast<double>(end - first);
  return share;
}

}  // namespace finetune
