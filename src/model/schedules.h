#pragma once

// The segments that a model has scheduled, for as long as its weights stay as they are.

#include <list>
#include <mutex>

#include "model/segment_graph.h"

namespace kiln::model {

/// Any number of threads may use it.
class Schedules {
 public:
  Schedules(const Program& program, std::span<Tensor* const> state, Device device);

  /// Whether a call on this thread would use schedules now.
  static bool are_wanted();
  /// Whether the state and the settings are still those that it was made for.
  bool is_current(std::span<Tensor* const> state) const;

  /// Runs the longest start of the nodes that can be scheduled, and returns how many those are.
  std::size_t run(std::span<const Node> nodes, std::vector<Value>& slots, const RunNode& run_node);

 private:
  /// A piece of the state as it was.
  struct Seen {
    /// An alias, which keeps the storage from being taken for another.
    Tensor tensor;
    bool is_fixed;
    std::uint64_t version;
  };

  struct Kept {
    std::vector<std::int64_t> key;
    std::shared_ptr<const Segment> segment;
  };

  Arrival arrival_at(const Node& node, const std::vector<Value>& slots) const;
  std::shared_ptr<const Segment> find(const std::vector<std::int64_t>& key);
  void run_as_graph(const std::shared_ptr<const Segment>& segment,
                    std::span<const schedule::Binding> bindings, std::size_t arrivals);

  Device device_;
  schedule::PassSet passes_;
  bool allows_tf32_;
  std::vector<Seen> seen_;
  /// For each slot, its place in `seen_`, or -1.
  std::vector<int> state_of_slot_;
  std::unordered_set<const Storage*> state_storages_;

  /// Held while a segment is made, which others that need none do not wait for.
  std::mutex making_;
  schedule::Constants constants_;

  std::mutex mutex_;
  /// Both have the one that was used last first.
  std::list<Kept> segments_;
  std::list<SegmentGraph> idle_graphs_;
};

}  // namespace kiln::model
