#include "ops/fusion/plan.h"

#include <algorithm>
#include <numeric>

#include "launch/interned.h"

namespace kiln::ops::fusion {
namespace {

bool contains(const std::vector<int>& list, int item) {
  return std::find(list.begin(), list.end(), item) != list.end();
}

class Planner {
 public:
  Planner(const Trace& trace, const CallKind& kind)
      : cuts_(find_cuts(trace, kind)),
        inputs_(trace.inputs()),
        plan_{{},
              inputs_ + static_cast<int>(cuts_.values.size()),
              static_cast<int>(trace.results.size()),
              kind.tracks} {}

  Plan run() && {
    form_groups();
    for (const Group& group : groups_) plan_.stages.push_back(stage_of(group));
    // The derivative of the work after a reduction needs the totals, so then they are stored.
    for (std::size_t i = 0; i < groups_.size() && !plan_.tracks; ++i) {
      if (find_sequel(i)) ++i;
    }
    return std::move(plan_);
  }

 private:
  /// Stored values, and the argument steps that they read.
  struct Group {
    std::vector<int> values;
    std::vector<int> leaves;
  };

  static bool are_alike(const StoredValue& a, const StoredValue& b) {
    return a.level == b.level && !a.is_number && !b.is_number && a.closing_dims == b.closing_dims &&
           (a.source.closing == Closing::none) == (b.source.closing == Closing::none);
  }

  /// `more` are slots of the signature that hold neither an argument nor an output.
  bool fits(const std::vector<int>& leaves, std::size_t outputs, int more) const {
    return std::ssize(leaves) <= max_kernel_arguments &&
           cuts_.tensors_among(leaves) + outputs <= jit::max_operands &&
           leaves.size() + outputs + more <= launch::Signature::max_slots;
  }

  void form_groups() {
    const std::vector<StoredValue>& values = cuts_.values;
    std::vector<int> order(values.size());
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(), [&](int a, int b) {
      return std::pair(values[a].level, values[a].result) < std::pair(values[b].level, values[b].result);
    });
    // For a function that only ends in reductions, manifests hold one kernel for all the results or one for
    // each.
    const bool stay_apart =
        std::none_of(values.begin(), values.end(), [](const auto& value) { return value.is_read; }) &&
        !std::all_of(values.begin(), values.end(),
                     [&](const auto& value) { return are_alike(value, values[0]); });
    for (const int index : order) {
      const StoredValue& value = values[index];
      const int counts = value.source.closing == Closing::none ? 0 : 1;
      auto group = std::find_if(groups_.begin(), groups_.end(), [&](const Group& each) {
        return !stay_apart && are_alike(values[each.values[0]], value) &&
               fits(united(each.leaves, value.leaves), each.values.size() + 1, counts);
      });
      if (group == groups_.end()) group = groups_.emplace(group);
      group->values.push_back(index);
      group->leaves = united(group->leaves, value.leaves);
    }
  }

  Stage stage_of(const Group& group) const {
    const StoredValue& first = cuts_.values[group.values[0]];
    Stage stage{.closing = first.closing_dims, .is_number = first.is_number};
    std::vector<Result> sources;
    for (const int index : group.values) {
      const StoredValue& value = cuts_.values[index];
      if (value.is_read) stage.wide |= bit(sources.size());
      sources.push_back(value.source);
      stage.outputs.push_back(inputs_ + index);
      stage.results.push_back(value.result);
      stage.gets_gradient |= value.gets_gradient;
    }
    const Excerpt part = excerpt(cuts_.steps, sources);
    stage.program = &interned<Program>(to_text(part.graph));
    stage.arguments = select<int>(cuts_.slots, part.arguments);
    return stage;
  }

  /// Null unless the sequel reads only the reduction's totals, numbers, and inputs that the reduction does
  /// not read, which are likely to have the totals' shape.
  std::unique_ptr<const Join> join_of(std::size_t first, std::size_t second) const {
    const Stage& reduction = plan_.stages[first];
    const Stage& sequel = plan_.stages[second];
    if (sequel.program->graph().reduces() || sequel.is_number) return nullptr;
    std::vector<int> totals;
    std::vector<int> leaves = groups_[first].leaves;
    for (const int leaf : groups_[second].leaves) {
      const int slot = cuts_.slots[leaf];
      const auto total = std::find(reduction.outputs.begin(), reduction.outputs.end(), slot);
      if (total != reduction.outputs.end()) {
        totals.push_back(static_cast<int>(total - reduction.outputs.begin()));
      } else if (slot < inputs_ && (cuts_.is_number[leaf] || !contains(reduction.arguments, slot))) {
        leaves.push_back(leaf);
      } else {
        return nullptr;
      }
    }
    Mask kept = 0;
    for (std::size_t i = 0; i < reduction.outputs.size(); ++i) {
      const bool is_read = std::any_of(plan_.stages.begin(), plan_.stages.end(), [&](const Stage& other) {
        return &other != &sequel && contains(other.arguments, reduction.outputs[i]);
      });
      if (is_read || reduction.results[i] >= 0) kept |= bit(i);
    }
    if (totals.empty() || !fits(leaves, count_of(kept) + sequel.outputs.size(), 1)) return nullptr;
    return std::unique_ptr<const Join>(new Join{sequel.program, std::move(totals), kept, sequel.wide});
  }

  /// Moves a stage that can join this one to just after it.
  bool find_sequel(std::size_t first) {
    if (!plan_.stages[first].program->graph().reduces()) return false;
    for (std::size_t second = first + 1; second < groups_.size(); ++second) {
      plan_.stages[first].join = join_of(first, second);
      if (!plan_.stages[first].join) continue;
      const auto move_up = [&](auto& list) {
        std::rotate(list.begin() + first + 1, list.begin() + second, list.begin() + second + 1);
      };
      move_up(plan_.stages);
      move_up(groups_);
      return true;
    }
    return false;
  }

  Cuts cuts_;
  int inputs_;
  Plan plan_;
  /// One for each stage.
  std::vector<Group> groups_;
};

}  // namespace

Plan make_plan(const Trace& trace, const CallKind& kind) { return Planner(trace, kind).run(); }

}  // namespace kiln::ops::fusion
