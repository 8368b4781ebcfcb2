// What a replay of an optimizer's step takes for granted. Its numbers are read anew by every replay, but its
// kernels and parameters are not.

#include <algorithm>

#include "core/capture.h"
#include "nn/gradients.h"
#include "nn/optimizer.h"

namespace kiln::optim {
namespace {

constexpr OpName replay_op = "Graph::replay";

bool would_be_updated(const Group& group, const Capture& capture) {
  return std::any_of(group.slots.begin(), group.slots.end(), [&](const Slot& slot) {
    return capture.accumulates_into(slot.parameter) || slot.parameter.grad().defined();
  });
}

/// The option whose change calls for another kernel, or -1.
int switched_option(const Rule& rule, const Numbers& captured, const Numbers& present) {
  for (const Moment& moment : rule.moments) {
    // SGD's kernel with momentum serves a momentum of 0 too.
    if (rule.algorithm == Algorithm::sgd && moment.is_used(captured)) continue;
    if (moment.is_used(captured) != moment.is_used(present)) return moment.option;
  }
  return -1;
}

}  // namespace

void Optimizer::State::note_captured_step() const {
  Capture* capture = Capture::active();
  if (capture == nullptr) return;
  std::vector<Numbers> captured;
  for (const Group& group : groups) {
    captured.push_back(group.numbers);
    for (const Slot& slot : group.slots) nn::note_captured_gradient(slot.parameter);
  }
  capture->conditions.emplace_back([captured, fate = fate_, name = rule.name](const Capture& replayed) {
    if (fate->is_replaced)
      fail(replay_op,
           "the step's {} has been assigned another optimizer; capture the step again, or use set_options "
           "and load_state_dict",
           name);
    // A graph may outlive its optimizer.
    const State* self = fate->state;
    for (std::size_t g = 0; self != nullptr && g < self->groups.size(); ++g) {
      const Group& group = self->groups[g];
      const bool is_new = g >= captured.size();
      const int option = is_new ? -1 : switched_option(self->rule, captured[g], group.numbers);
      if ((!is_new && option < 0) || !would_be_updated(group, replayed)) continue;
      if (is_new)
        fail(replay_op, "group {} was added to {} after the capture; capture the step again", g, name);
      fail(replay_op, "the {} of {}'s group {} was {} at the capture and is {} now; capture the step again",
           self->rule.option_names[option], name, g, captured[g][option], group.numbers[option]);
    }
  });
}

void Optimizer::State::note_captured_read(std::size_t group, std::size_t option) const {
  // A built-in step takes no number from the host. A custom one may, also one that it read while paused.
  Capture* capture = rule.algorithm == Algorithm::custom ? Capture::of_thread() : nullptr;
  if (capture == nullptr) return;
  capture->conditions.emplace_back([group, option, value = groups[group].numbers[option],
                                    fate = fate_](const Capture& /*replayed*/) {
    const State* self = fate->state;
    if (self == nullptr || self->groups[group].numbers[option] == value) return;
    fail(replay_op,
         "the step read the {} of {}'s group {} as the number {}, and it is {} now; use the tensor that "
         "Update gives, or capture the step again",
         self->rule.option_names[option], self->rule.name, group, value, self->groups[group].numbers[option]);
  });
}

}  // namespace kiln::optim
