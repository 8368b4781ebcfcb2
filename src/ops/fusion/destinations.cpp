#include "ops/fusion/destinations.h"

#include <algorithm>

#include "core/overlap.h"
#include "ops/tensor/copies.h"

namespace kiln::ops::fusion {

Destinations::Destinations(TensorList targets, List<Operand> inputs) : targets_(targets), inputs_(inputs) {
  for (const Operand& input : inputs) {
    if (input.is_tensor()) sources_.push_back(&input.tensor());
  }
  for (std::size_t i = 0; i < targets.size(); ++i) {
    const TensorImpl& target = impl(targets[i], fuse_op);
    for (std::size_t before = 0; before < i; ++before) {
      if (overlap(impl(targets[before]), target))
        fail(fuse_op, "destinations {} and {} overlap in memory", before, i);
    }
  }
}

bool Destinations::tracks() const {
  return tracks_any(targets_) || std::any_of(sources_.begin(), sources_.end(),
                                             [](const Tensor* source) { return ops::tracks(*source); });
}

std::vector<Operand> Destinations::inputs_to_save(std::vector<Tensor>& copies) const {
  copies.reserve(inputs_.size());
  std::vector<Operand> inputs(inputs_.begin(), inputs_.end());
  for (Operand& input : inputs) {
    // All views of a storage share one version.
    const auto shares_storage = [&](const Tensor& target) { return input.tensor().is_alias_of(target); };
    if (input.is_tensor() && std::any_of(targets_.begin(), targets_.end(), shares_storage))
      input = copies.emplace_back(input.tensor().clone());
  }
  return inputs;
}

void Destinations::check(std::size_t index, const Dims& shape, DType dtype, Device device) const {
  const TensorImpl& target = impl(targets_[index]);
  if (target.shape != shape)
    fail(fuse_op, "result {} has shape {}, but its destination has shape {}", index, shape, target.shape);
  if (!can_cast(dtype, target.dtype))
    fail(fuse_op, "result {} is {}, which its {} destination cannot hold", index, dtype, target.dtype);
  if (target.device != device)
    fail(fuse_op, "result {} is on {}, but its destination is on {}", index, device, target.device);
}

void Destinations::check_all(const std::vector<Tensor>& results) const {
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (results[i].defined()) check(i, results[i].shape(), results[i].dtype(), results[i].device());
  }
}

void Destinations::begin_writes() {
  for (const Tensor& target : targets_) const Write write(fuse_op, target, sources_);
  has_begun_ = true;
}

std::vector<Tensor> Destinations::place(const std::vector<Tensor>& earlier, const std::vector<int>& indices,
                                        const Outputs& outputs) {
  check_all(earlier);
  for (std::size_t i = 0; i < indices.size(); ++i)
    check(indices[i], outputs.shape, outputs.dtypes[i], outputs.device);
  begin_writes();
  std::vector<Tensor> places(indices.size());
  for (std::size_t i = 0; i < indices.size(); ++i) {
    const Tensor& target = targets_[indices[i]];
    // A reduction may read an element of an input for many results.
    const bool is_read =
        outputs.is_reduced && std::any_of(sources_.begin(), sources_.end(), [&](const Tensor* source) {
          return overlap(impl(target), impl(*source));
        });
    if (target.dtype() == outputs.dtypes[i] && !is_read) places[i] = target;
  }
  return places;
}

void Destinations::finish(const std::vector<Tensor>& results) {
  const bool follows_gradients = tracks();
  if (!has_begun_) {
    check_all(results);
    begin_writes();
  }
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (follows_gradients) {
      targets_[i].copy_(results[i]);
    } else if (!results[i].is_same(targets_[i])) {
      copy_into(targets_[i], results[i]);
    }
  }
}

}  // namespace kiln::ops::fusion
