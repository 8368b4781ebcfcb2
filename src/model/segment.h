#pragma once

// A run of a block's nodes that needs no tensor's values on the host, scheduled for one set of sizes.

#include <functional>

#include "model/program.h"
#include "schedule/constants.h"
#include "schedule/passes.h"
#include "schedule/run.h"

namespace kiln::model {

/// Runs one node on the slots, and then empties those that it is the last to use.
using RunNode = std::function<void(const Node& node, std::vector<Value>& slots)>;

/// What the slots hold before a segment, apart from the model's own tensors.
struct Arrival {
  /// The storages that differ from call to call, in the order in which the slots show them.
  std::vector<Storage*> storages;
  /// The slots whose tensors lie in those.
  std::vector<int> slots;
  /// Equal for two calls that would record the same steps.
  std::vector<std::int64_t> key;
};

class Segment {
 public:
  /// Takes as many of the nodes as can be captured, which may be none.
  Segment(std::span<const Node> nodes, const std::vector<Value>& slots, const Arrival& arrival,
          const RunNode& run_node, schedule::Constants& constants, schedule::PassSet passes, Device device);

  std::size_t node_count() const { return node_count_; }
  const schedule::Plan& plan() const { return plan_; }
  /// The buffers that stand for the arrival's storages, and then those that the slots keep afterwards.
  std::span<const int> bound_buffers() const { return bound_; }
  bool writes_arrivals() const { return !written_arrivals_.empty(); }

  /// False if some memory that it writes is also another of its buffers, as borrowed memory can be.
  bool suits(const Arrival& arrival) const;
  /// Before the plan runs, since one that throws may have written already.
  void count_writes(const Arrival& arrival) const;
  /// Once the plan has run with these, one for each of `bound_buffers`.
  void finish(std::span<const schedule::Binding> bindings, std::vector<Value>& slots) const;

 private:
  /// What one slot holds afterwards: what another held before, a tensor of the plan, or a plain value.
  struct Change {
    int slot;
    int source = no_slot;
    std::optional<launch::Place> place{};
    Value value{};
  };

  /// Returns false, with `node_count_` lowered to it, if a node cannot be captured.
  bool record(std::span<const Node> nodes, std::vector<Value> slots, const Arrival& arrival,
              const RunNode& run_node, const Capture& capture);
  void note_changes(const std::vector<Value>& before, const std::vector<Value>& after, const Arrival& arrival,
                    const Capture& capture);

  std::size_t node_count_;
  schedule::Plan plan_;
  std::vector<int> bound_;
  std::vector<Change> changes_;
  /// Positions among the arrival's storages.
  std::vector<std::size_t> written_arrivals_;
  std::vector<Storage*> written_state_;
};

}  // namespace kiln::model
