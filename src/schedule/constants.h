#pragma once

// What a model's schedules compute from its weights and sizes alone, and share.

#include <unordered_set>

#include "cache/key.h"
#include "schedule/plan.h"

namespace kiln::schedule {

/// One thread at a time may make a schedule with it.
struct Constants {
  /// The storages that stay alive and unchanged for as long as this does.
  std::unordered_set<const Storage*> weights;
  /// Told of each weight that a schedule needs no more, once what is made of it has been computed.
  std::function<void(const Storage&)> on_spent;
};

/// Says how a constant was computed, and from which storages at which versions.
using ConstantName = std::pair<std::uint64_t, std::uint64_t>;

/// The whole process has one list of constants, so models that share weights share what is made of them. It
/// keeps none alive: the schedules that use one do, along with its weights, whose addresses are in its name.
std::shared_ptr<const Tensor> find_constant(const ConstantName& name);
/// Returns the one that is listed, which is another if some thread was quicker.
std::shared_ptr<const Tensor> list_constant(const ConstantName& name, std::shared_ptr<const Tensor> value);

/// The steps that depend only on fixed buffers, and the buffers whose values are then known after them.
struct ConstantPart {
  explicit ConstantPart(const Plan& plan);

  bool has(const Place& place) const { return place.buffer != no_buffer && buffers[place.buffer]; }

  std::vector<bool> steps;
  std::vector<bool> buffers;
};

}  // namespace kiln::schedule
