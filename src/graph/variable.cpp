#include "graph/variable.h"

#include <algorithm>

#include "autograd/tape.h"
#include "graph/host_values.h"
#include "kiln/autograd.h"

namespace kiln::replay {
namespace {

constexpr OpName replay_op = "Graph::replay";

std::string described(const Placement& tensor) {
  return fmt::format("{} tensor of shape {}", to_string(tensor.dtype), to_string(tensor.shape));
}

bool was_gradient_taken(const Tensor& leaf) {
  autograd::Meta& meta = autograd::meta_of(impl(leaf));
  const std::lock_guard lock(meta.mutex);
  return meta.was_grad_taken;
}

}  // namespace

Variable::Variable(HandleUse use, const Capture& capture, bool runs_backward) : use_(std::move(use)) {
  const Tensor* handle = use_.watch->handle;
  was_destroyed_ = handle == nullptr;
  if (!was_destroyed_) {
    left_ = *handle;
    left_at_ = Placement::of(left_);
    left_elements_ = left_at_.view();
    is_result_ = left_at_.defined() && capture.owns(*left_at_.storage);
  }
  if (!use_.is_input) return;
  is_carried_ = left_at_ != use_.found;
  is_written_ = use_.found.defined() && !use_.found.is_empty() && capture.writes(*use_.found.storage);
  if (runs_backward && !is_carried_ && left_.defined() && left_.is_leaf() &&
      !capture.handles.sets_requires_grad(impl(left_)) &&
      (!left_.requires_grad() || capture.accumulates_into(left_))) {
    requires_grad_ = left_.requires_grad();
  }
  use_.watch->readers.push_back(this);
}

void Variable::leave() { std::erase(use_.watch->readers, this); }

const Placement* Variable::before_captures(const Tensor& handle) const {
  const Placement actual = Placement::of(handle);
  const Placement* result = nullptr;
  const std::vector<Variable*>& readers = use_.watch->readers;
  for (auto later = readers.rbegin(); later != readers.rend(); ++later) {
    const Variable& reader = **later;
    if (!reader.is_carried_) continue;
    if (reader.has_replayed_ || reader.left_at_ != (result != nullptr ? *result : actual)) break;
    result = &reader.use_.found;
  }
  return result;
}

bool Variable::is_also_captured(const Placement& present) const {
  return std::any_of(use_.watch->readers.begin(), use_.watch->readers.end(), [&](const Variable* other) {
    return !other->is_carried_ && other->use_.found == present;
  });
}

void Variable::check_requires_grad() const {
  if (!requires_grad_ || left_.requires_grad() == *requires_grad_) return;
  // As with two networks that are trained in turn, each in a graph that was captured with the other frozen.
  if (std::any_of(use_.watch->readers.begin(), use_.watch->readers.end(), [&](const Variable* other) {
        return other->requires_grad_ && other->requires_grad_ != requires_grad_;
      }))
    return;
  fail(replay_op,
       "a {} has been {} with requires_grad_ since its backward pass was captured; capture the step again",
       described(use_.found), *requires_grad_ ? "frozen" : "thawed");
}

void Variable::inspect(std::vector<Doubt>& doubts) {
  if (!use_.is_input) return;
  if (was_destroyed_) {
    // What took its place is unknown, so a write to the old tensor is taken for the copy of the new state.
    if (has_replayed_ && (use_.found.is_empty() || use_.found.storage->version() == version_))
      refuse({this, {}, false});
    return;
  }
  if (!is_carried_ && !use_.found.is_that_of(left_)) doubts.push_back({this, left_.detach(), true});
  check_requires_grad();

  const Tensor* handle = use_.watch->handle;
  if (handle == nullptr || (!is_carried_ && handle->is_same(left_))) return;
  const Placement* earlier = before_captures(*handle);
  const Placement present = earlier != nullptr ? *earlier : Placement::of(*handle);
  if (present == use_.found) return;
  // A variable may be cleared to leave its tensor to the graph, or be used for several graphs' inputs.
  if (!is_gradient() && (!present.defined() || (!is_carried_ && is_also_captured(present)))) return;
  if (earlier != nullptr && present.is_empty()) refuse({this, {}, false});
  doubts.push_back({this, present.view(), false});
}

bool Variable::is_unchanged_copy(const Tensor& present) {
  if (use_.found.is_empty()) return false;
  const std::pair versions(use_.found.storage->version(), impl(present).storage->version());
  const bool is_known = Placement::of(copy_) == Placement::of(present) && versions == copy_versions_ &&
                        !use_.found.storage->is_borrowed() && !impl(present).storage->is_borrowed();
  if (!is_known && !hold_the_same(use_.found.view(), present)) return false;
  copy_ = present;
  copy_versions_ = versions;
  return true;
}

void Variable::judge(const Doubt& doubt) {
  const Tensor& present = doubt.present;
  if (is_gradient() && !doubt.is_converted) {
    // A gradient that the step made and that something uses is a result like any other, as in PyTorch's
    // graphs. One that nothing has looked at can only be meant to add up.
    if (!use_.found.defined() && is_result_ && left_at_.is_that_of(present) && was_gradient_taken(use_.leaf))
      return;
    if (!use_.found.defined() && holds_only_zeros(present)) return;
    // The replay can add to its own tensor in place of the leaf's present gradient, or of none.
    const bool can_take_over = use_.is_accumulated && !is_carried_ && use_.found.defined();
    if (can_take_over &&
        (!present.defined() || (present.shape() == left_at_.shape && present.dtype() == left_at_.dtype))) {
      const NoGradGuard no_grad;
      present.defined() ? left_elements_.copy_(present) : left_elements_.zero_();
      return;
    }
  }
  // Writes to the old tensor would not reach the present one, unless the step replaces that anyway.
  const bool can_stand_in = present.defined() && use_.found.defined() && (is_carried_ || !is_written_);
  if (!can_stand_in || !is_unchanged_copy(present)) refuse(doubt);
}

void Variable::refuse(const Doubt& doubt) const {
  if (doubt.is_converted) {
    fail(replay_op,
         "a {} that the step uses has been given other memory or another layout since the capture, by "
         "Module::to, set_data or a method such as t_; capture the step again, or change values with copy_",
         described(use_.found));
  }
  if (is_gradient() && !use_.found.defined()) {
    fail(
        replay_op,
        "a {} has a gradient and had none at the capture, so the replay would ignore it; clear the gradients "
        "inside the step, or give each parameter a gradient of zeros before the capture to add them up",
        described(Placement::of(use_.leaf)));
  }
  if (is_gradient()) {
    fail(replay_op,
         "the gradient of a {} has been replaced or dropped since the capture; clear it with "
         "zero_grad(false), "
         "which keeps its memory, or capture backward too",
         described(Placement::of(use_.leaf)));
  }
  if (is_carried_) {
    fail(replay_op,
         "the step reads a {} from a variable and then puts another there, which a further replay would not "
         "read; write x.copy_(y) in place of x = y, std::swap(x, y) or x.set_data(y)",
         described(use_.found));
  }
  fail(
      replay_op,
      "a variable that held a {} at the capture has been assigned another tensor, which the replay would not "
      "use; write x.copy_(y) in place of x = y, or capture the step again",
      described(use_.found));
}

void Variable::assign(std::vector<Tensor>& displaced) {
  has_replayed_ = true;
  // From here on the handle's own value counts, for every graph.
  if (is_carried_) {
    for (Variable* reader : use_.watch->readers) reader->has_replayed_ |= reader->is_carried_;
  }
  Tensor* handle = use_.watch->handle;
  if (handle == nullptr || !(use_.is_assigned || use_.is_accumulated)) return;
  if (!handle->defined() && !is_gradient()) return;
  // The step would make its result anew, whatever has been done to the last one.
  if (is_result_ && !left_at_.is_that_of(left_)) displaced.push_back(std::exchange(left_, left_at_.view()));
  if (!handle->is_same(left_) && !left_at_.is_that_of(*handle))
    displaced.push_back(std::exchange(*handle, left_));
}

void Variable::note_replayed() {
  if (was_destroyed_ && !use_.found.is_empty()) version_ = use_.found.storage->version();
}

Variables::~Variables() {
  const std::lock_guard lock(HandleWatch::mutex());
  for (Variable& variable : all_) variable.leave();
}

void Variables::adopt(Capture& capture) {
  // Declared first, since the tensors in it may run their owners' deleters, which is no work for a lock.
  std::vector<HandleUse> uses;
  const std::lock_guard lock(HandleWatch::mutex());
  uses = capture.handles.take_uses();
  for (const HandleUse& use : uses) {
    if (use.is_accumulated) capture.note_accumulated(use.leaf);
  }
  const bool runs_backward =
      std::any_of(uses.begin(), uses.end(), [](const HandleUse& use) { return use.is_accumulated; });
  for (HandleUse& use : uses) {
    if (use.is_input || use.is_assigned) all_.emplace_back(std::move(use), capture, runs_backward);
  }
}

void Variables::prepare_replay() {
  std::vector<Variable::Doubt> doubts;
  std::vector<Tensor> displaced;
  std::unique_lock lock(HandleWatch::mutex());
  for (Variable& variable : all_) variable.inspect(doubts);
  if (!doubts.empty()) {
    lock.unlock();
    for (const Variable::Doubt& doubt : doubts) doubt.variable->judge(doubt);
    lock.lock();
  }
  for (Variable& variable : all_) variable.assign(displaced);
}

void Variables::note_replayed() {
  for (Variable& variable : all_) variable.note_replayed();
}

}  // namespace kiln::replay
