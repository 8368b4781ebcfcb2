#include "ops/fusion/cuts.h"

#include <algorithm>
#include <iterator>

#include "jit/variant.h"

namespace kiln::ops::fusion {
namespace {

/// A backward kernel takes the same tensors and also writes gradients, for which this leaves room.
constexpr int max_tracked_tensors = 16;

class Cutter {
 public:
  Cutter(const Trace& trace, const CallKind& kind)
      : trace_(trace), max_tensors_(kind.tracks ? max_tracked_tensors : jit::max_operands - 1) {
    for (int i = 0; i < trace.inputs(); ++i)
      places_.push_back(add_leaf(i, i < trace.parameters && (kind.numbers >> i & 1) != 0));
  }

  Cuts run() && {
    for (std::size_t i = trace_.inputs(); i < trace_.nodes.size(); ++i) {
      const Trace::Node& node = trace_.nodes[i];
      places_.push_back(node.closing == Closing::none
                            ? add_operation(node.step)
                            : store({{read(node.step.operands[0]), node.closing}, node.closing_dims}));
    }
    for (std::size_t i = 0; i < trace_.results.size(); ++i) add_result(static_cast<int>(i));
    mark_gradients();
    return std::move(cuts_);
  }

 private:
  int add_step(Step step, int slot, bool is_number, std::vector<int> leaves) {
    cuts_.steps.push_back(std::move(step));
    cuts_.slots.push_back(slot);
    cuts_.is_number.push_back(is_number);
    leaves_.push_back(std::move(leaves));
    return static_cast<int>(cuts_.steps.size()) - 1;
  }

  int add_leaf(int slot, bool is_number) {
    return add_step({}, slot, is_number, {static_cast<int>(cuts_.steps.size())});
  }

  /// Null unless the step reads a stored value.
  StoredValue* value_at(int step) {
    const int slot = cuts_.slots[step];
    return slot < trace_.inputs() ? nullptr : &cuts_.values[slot - trace_.inputs()];
  }

  /// The step that stands for a node.
  int read(int node) {
    if (StoredValue* value = value_at(places_[node])) value->is_read = true;
    return places_[node];
  }

  /// Returns the step that reads the value.
  int store(StoredValue value) {
    value.leaves = leaves_[value.source.step];
    for (const int leaf : value.leaves) {
      if (const StoredValue* earlier = value_at(leaf))
        value.level = std::max(value.level, earlier->level + 1);
    }
    const int slot = trace_.inputs() + static_cast<int>(cuts_.values.size());
    return add_leaf(slot, cuts_.values.emplace_back(std::move(value)).is_number);
  }

  int add_operation(Step step) {
    std::vector<int> leaves;
    for (;; leaves.clear()) {
      for (const int node : step.operands) leaves = united(leaves, leaves_[places_[node]]);
      if (std::ssize(leaves) <= max_kernel_arguments && cuts_.tensors_among(leaves) <= max_tensors_) break;
      int& widest = places_[*std::max_element(step.operands.begin(), step.operands.end(), [&](int a, int b) {
        return leaves_[places_[a]].size() < leaves_[places_[b]].size();
      })];
      widest = store({.source = {widest}, .is_number = cuts_.is_number[widest]});
    }
    bool is_number = step.kind != Step::Kind::cast;
    for (int& operand : step.operands) {
      operand = read(operand);
      is_number = is_number && cuts_.is_number[operand];
    }
    return add_step(std::move(step), -1, is_number, std::move(leaves));
  }

  void add_result(int result) {
    const int node = trace_.results[result];
    StoredValue* const stored = value_at(places_[node]);
    if (stored == nullptr || stored->is_number) {
      store({.source = {read(node)}, .result = result});
    } else if (stored->result < 0) {
      stored->result = result;
    } else {
      // It is returned twice, and each time in memory of its own.
      store({.source = stored->source, .closing_dims = stored->closing_dims, .result = result});
    }
  }

  void mark_gradients() {
    std::vector<bool> is_reached(cuts_.steps.size());
    for (int step = static_cast<int>(cuts_.steps.size()) - 1; step >= 0; --step) {
      if (StoredValue* value = value_at(step); value != nullptr && (is_reached[step] || value->result >= 0)) {
        value->gets_gradient = true;
        is_reached[value->source.step] = true;
      }
      if (!is_reached[step] || cuts_.steps[step].kind == Step::Kind::detach) continue;
      for (const int operand : cuts_.steps[step].operands) is_reached[operand] = true;
    }
  }

  const Trace& trace_;
  int max_tensors_;
  Cuts cuts_;
  /// For each node so far, the step that later ones use for it.
  std::vector<int> places_;
  /// For each step.
  std::vector<std::vector<int>> leaves_;
};

}  // namespace

int Cuts::tensors_among(const std::vector<int>& leaves) const {
  return static_cast<int>(
      std::count_if(leaves.begin(), leaves.end(), [&](int leaf) { return !is_number[leaf]; }));
}

Cuts find_cuts(const Trace& trace, const CallKind& kind) { return Cutter(trace, kind).run(); }

std::vector<int> united(const std::vector<int>& a, const std::vector<int>& b) {
  std::vector<int> both;
  std::set_union(a.begin(), a.end(), b.begin(), b.end(), std::back_inserter(both));
  return both;
}

}  // namespace kiln::ops::fusion
