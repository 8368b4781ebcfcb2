// Drops a loop that computes what an earlier one did, such as the mask that each layer builds, or the
// conversion that each of three products makes of one input.

#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "schedule/loops.h"
#include "schedule/order.h"
#include "schedule/passes.h"
#include "schedule/places.h"

namespace kiln::schedule {
namespace {

class Repeats {
 public:
  explicit Repeats(Plan& plan)
      : plan_(plan),
        writers_(plan.recording.buffers.size()),
        last_writes_(writers_.size(), no_step),
        names_(writers_.size()) {
    std::iota(names_.begin(), names_.end(), 0);
    for (const Step& step : plan.steps())
      for_each_place(step, [&](const Place& place) { writers_[place.buffer] += place.is_written ? 1 : 0; });
  }

  void visit(int position) {
    Step& step = plan_.steps()[position];
    for_each_place(step, [&](Place& place) { place.buffer = names_[place.buffer]; });
    if (may_share(step)) {
      const auto [entry, is_new] = seen_.try_emplace(hash_of(*step.loop), position);
      if (!is_new && repeats(entry->second, position)) {
        plan_.changed(
            [&] { return fmt::format("dropped [{}], whose result was there already", name_of(step)); });
        names_[step.loop->outputs[0].buffer] = plan_.steps()[entry->second].loop->outputs[0].buffer;
        step = {};
        return;
      }
      entry->second = position;
    }
    if (step.reach == launch::Reach::anything) last_barrier_ = position;
    for_each_place(step, [&](const Place& place) {
      if (place.is_written) last_writes_[place.buffer] = position;
    });
  }

 private:
  /// Whether all that it does is to give a temporary its only value.
  bool may_share(const Step& step) const {
    if (!step.is_loop() || step.is_recomputed || step.reach != launch::Reach::operands) return false;
    const Loop& loop = *step.loop;
    // Two ranges or fills may be equal only at these sizes, and the next sizes would then need other kernels.
    if (loop.is_joined || loop.outputs.size() != 1 || (tensor_inputs(loop) == 0 && !loop.shape.empty()))
      return false;
    const Place& output = loop.outputs[0];
    return plan_.is_temporary(output) && writers_[output.buffer] == 1 &&
           covers(output, plan_.buffer(output)) && may_join(plan_, step);
  }

  static std::size_t hash_of(const Loop& loop) {
    std::size_t hash = reinterpret_cast<std::uintptr_t>(loop.definition) ^ loop.signature.hash();
    const auto add = [&](std::int64_t word) { hash = hash * 1'000'003 + static_cast<std::size_t>(word); };
    for (const Place& argument : loop.arguments) add(argument.buffer), add(argument.offset);
    std::for_each(loop.shape.begin(), loop.shape.end(), add);
    return hash;
  }

  bool repeats(int first, int second) const {
    const Loop& earlier = *plan_.steps()[first].loop;
    const Loop& later = *plan_.steps()[second].loop;
    Place output = later.outputs[0];
    output.buffer = earlier.outputs[0].buffer;
    // A backward pass may compute something large again on purpose, to save memory.
    constexpr std::size_t small_bytes = 256 << 10;
    const bool may_keep = second - first <= max_distance || plan_.constants != nullptr ||
                          plan_.buffer(output).bytes <= small_bytes;
    const auto is_same = [&](const Place& a, const Place& b) {
      return same_elements(a, b) &&
             (a.buffer == no_buffer ||
              (last_writes_[a.buffer] < first && (plan_.is_temporary(a) || last_barrier_ < first)));
    };
    return may_keep && earlier.definition == later.definition && earlier.signature == later.signature &&
           earlier.reduced == later.reduced && same_elements(earlier.outputs[0], output) &&
           std::equal(earlier.arguments.begin(), earlier.arguments.end(), later.arguments.begin(), is_same);
  }

  Plan& plan_;
  /// For each buffer.
  std::vector<int> writers_;
  std::vector<int> last_writes_;
  std::vector<int> names_;
  int last_barrier_ = no_step;
  std::unordered_map<std::size_t, int> seen_;
};

}  // namespace

void drop_repeats(Plan& plan) {
  Repeats repeats(plan);
  for (int i = 0; i < plan.step_count(); ++i) repeats.visit(i);
  plan.rebuild();
}

}  // namespace kiln::schedule
