#pragma once

// What a model's schedules compute from its weights and sizes alone, and share.

#include <map>
#include <unordered_set>

#include "cache/key.h"
#include "schedule/plan.h"

namespace kiln::schedule {

/// One thread at a time may make a schedule with it.
struct Constants {
  /// The storages that stay alive and unchanged for as long as this does.
  std::unordered_set<const Storage*> weights;
  /// By how they were computed. The schedules that use one keep it alive.
  std::map<std::pair<std::uint64_t, std::uint64_t>, std::weak_ptr<const Tensor>> known;
  /// Told of each weight that a schedule needs no more, once what is made of it has been computed.
  std::function<void(const Storage&)> on_spent;
};

/// The steps that depend only on fixed buffers, and the buffers whose values are then known after them.
struct ConstantPart {
  explicit ConstantPart(const Plan& plan);

  bool has(const Place& place) const { return place.buffer != no_buffer && buffers[place.buffer]; }

  std::vector<bool> steps;
  std::vector<bool> buffers;
};

}  // namespace kiln::schedule
