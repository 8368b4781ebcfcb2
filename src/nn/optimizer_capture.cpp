// What a replay of an optimizer's step takes for granted. Its numbers are read anew by every replay, but its
// kernels and parameters are not.

#include <algorithm>

#include "autograd/tape.h"
#include "core/capture.h"
#include "nn/optimizer.h"

namespace kiln::optim {
namespace {

constexpr OpName replay_op = "Graph::replay";

bool would_be_updated(const Group& group, const Capture& capture) {
  return std::any_of(group.slots.begin(), group.slots.end(), [&](const Slot& slot) {
    return capture.accumulates_into(slot.parameter) || slot.parameter.grad().defined();
  });
}

}  // namespace

void Optimizer::State::note_captured_step() const {
  Capture* capture = Capture::active();
  if (capture == nullptr) return;
  std::vector<Kernel> kernels;
  for (const Group& group : groups) {
    kernels.push_back(rule.kernel(group.numbers));
    for (const Slot& slot : group.slots)
      capture->handles.note_gradient(slot.parameter, autograd::meta_of(impl(slot.parameter)).grad, false);
  }
  capture->conditions.emplace_back([kernels, fate = fate_, name = rule.name](const Capture& replayed) {
    if (fate->is_replaced)
      fail(replay_op,
           "the step's {} has been assigned another optimizer; capture the step again, or use set_options "
           "and load_state_dict",
           name);
    // A graph may outlive its optimizer.
    const State* self = fate->state;
    for (std::size_t g = 0; self != nullptr && g < self->groups.size(); ++g) {
      const Group& group = self->groups[g];
      const bool is_new = g >= kernels.size();
      // The kernel with momentum serves a momentum of 0 too.
      if (!is_new && moment_count(self->rule.kernel(group.numbers)) <= moment_count(kernels[g])) continue;
      if (!would_be_updated(group, replayed)) continue;
      if (is_new)
        fail(replay_op, "group {} was added to {} after the capture; capture the step again", g, name);
      fail(replay_op,
           "the momentum of {}'s group {} was 0 at the capture and is not now; capture the step again", name,
           g);
    }
  });
}

}  // namespace kiln::optim
