// What a scaler knows of one iteration, from its backward pass to its update.
//
// Note [Captured iterations]: the host remembers which optimizers have been unscaled, and a replay does not
// tell it again. An iteration that was shared between a graph and other code could thus unscale twice, so the
// calls from the first `unscale_` to `update` must all be in one capture, or in none.

#include <algorithm>

#include "autograd/history.h"
#include "kiln/extension.h"
#include "launch/call.h"
#include "nn/grad_scaler.h"
#include "nn/gradient_kernels.h"

namespace kiln::amp {
namespace {

constexpr std::string_view whole_iteration =
    "capture all of an iteration's unscale_, step and update, or none";

/// From the overflow flag, the scale and the words of `growth`, to the next scale and tracker.
void build_adjustment(launch::RecipeBuilder& builder) {
  const jit::Expr has_overflowed = builder.value(0);
  const jit::Expr scale = builder.value(1);
  const jit::Expr clean_steps = builder.value(2) + 1;
  const auto times = [&](int factor) {
    return cast(cast(scale, jit::Type::f64) * builder.value(factor), jit::Type::f32);
  };
  const jit::Expr is_due = clean_steps >= builder.value(5);
  const jit::Expr grows = is_due & (times(3) < jit::highest(jit::Type::f32));
  builder.result(where(has_overflowed, times(4), where(grows, times(3), scale)));
  builder.result(where(has_overflowed | is_due, 0, clean_steps));
}

constexpr launch::Definition adjustment_definition = launch::define<build_adjustment>("update_scale");
const launch::Registration grad_scaler_registration{&adjustment_definition};

/// The running backward pass owns the list, so one that ends in an exception leaves nothing behind.
using Scalers = std::vector<std::shared_ptr<void>>;
std::weak_ptr<Scalers>& scalers_of_thread() {
  thread_local std::weak_ptr<Scalers> scalers;
  return scalers;
}

}  // namespace

void GradScaler::State::note_backward() {
  std::shared_ptr<Scalers> scalers = scalers_of_thread().lock();
  if (!scalers) {
    scalers_of_thread() = scalers = std::make_shared<Scalers>();
    autograd::after_backward([scalers] { scalers->clear(); });
  }
  scalers->push_back(shared_from_this());
}

void GradScaler::share_overflows(const std::shared_ptr<const Vote>& vote) {
  if (!vote || !*vote) fail("share_overflows", "the vote is empty");
  const std::shared_ptr<Scalers> scalers = scalers_of_thread().lock();
  if (!scalers) return;
  for (const std::shared_ptr<void>& scaler : *scalers) {
    auto& votes = static_cast<State*>(scaler.get())->votes;
    std::erase_if(votes, [](const auto& known) { return known.expired(); });
    if (std::none_of(votes.begin(), votes.end(), [&](const auto& known) { return known.lock() == vote; }))
      votes.emplace_back(vote);
  }
}

bool GradScaler::State::is_shared() const {
  return std::any_of(votes.begin(), votes.end(), [](const auto& vote) { return !vote.expired(); });
}

void GradScaler::State::note_captured_use() const {
  Capture* capture = Capture::active();
  if (capture == nullptr) return;
  capture->conditions.emplace_back([replaced = is_replaced](const Capture& /*replayed*/) {
    if (*replaced)
      fail("Graph::replay",
           "the step's GradScaler has been assigned another; capture the step again, or use load_state_dict");
  });
}

void GradScaler::State::enter(OpName op) {
  if (!is_settled) fail(op, "nothing has been scaled yet; call scaler.scale(loss).backward() first");
  Capture* capture = Capture::active();
  if (is_captured_) {
    const std::shared_ptr<CapturedIteration> iteration = captured_.lock();
    if (iteration && iteration->capture == capture) return;
    // That capture has failed, or its graph will refuse to replay, so what it recorded never happens.
    unscaled.clear();
    is_captured_ = false;
  }
  if (capture == nullptr) return;
  if (!unscaled.empty()) fail(op, "the iteration began before the capture; {}", whole_iteration);
  if (is_shared())
    fail(op, "cannot be captured in a Graph, because data-parallel ranks share this scaler's overflows");

  note_captured_use();
  const auto iteration = std::make_shared<CapturedIteration>(CapturedIteration{capture});
  is_captured_ = true;
  captured_ = iteration;
  capture->conditions.emplace_back([iteration, own = weak_from_this()](const Capture& /*replayed*/) {
    constexpr OpName replay = "Graph::replay";
    if (!iteration->has_ended) fail(replay, "the step lacks its GradScaler's update; {}", whole_iteration);
    const std::shared_ptr<State> self = own.lock();
    if (!self) return;
    if (!self->is_captured_ && !self->unscaled.empty())
      fail(replay, "the step's GradScaler is in the middle of an iteration; call its update first");
    if (self->is_shared())
      fail(replay,
           "data-parallel ranks share the overflows of the step's GradScaler, which a graph cannot do");
  });
}

void GradScaler::State::end_iteration() {
  if (const std::shared_ptr<CapturedIteration> iteration = captured_.lock(); iteration && is_captured_)
    iteration->has_ended = true;
  is_captured_ = false;
  unscaled.clear();
}

GradScaler::State::Unscaled* GradScaler::State::find(const void* optimizer) {
  for (Unscaled& each : unscaled) {
    if (each.optimizer == optimizer) return &each;
  }
  return nullptr;
}

GradScaler::State::Unscaled& GradScaler::State::unscale(OpName op, const void* optimizer,
                                                        TensorList parameters) {
  const std::vector<Tensor> gradients = nn::gradients_of(op, parameters);
  for (const Tensor& gradient : gradients) {
    if (gradient.dtype() == float16) {
      fail(
          op,
          "float16 gradients cannot be unscaled, since the small ones would become 0; keep the parameters in "
          "float32, and use autocast");
    }
  }
  if (unscaled.empty()) was_skipped.zero_();
  // A rank without gradients still takes part, since the others may have some.
  Unscaled& added = unscaled.emplace_back(
      Unscaled{optimizer, nn::unscale(gradients, scale), !gradients.empty() || is_shared()});
  for (const auto& each : votes) {
    if (const std::shared_ptr<const Vote> vote = each.lock()) (*vote)(added.has_overflowed);
  }
  return added;
}

void GradScaler::State::adjust_scale() {
  Tensor has_overflowed = unscaled[0].has_overflowed;
  for (std::size_t i = 1; i < unscaled.size(); ++i)
    has_overflowed = has_overflowed.logical_or(unscaled[i].has_overflowed);
  const std::vector<Tensor> words = growth.unbind();
  const ops::Write scale_write("update", scale);
  const ops::Write tracker_write("update", words[tracker]);
  launch::Call call(adjustment_definition, scale.device());
  call.input(has_overflowed).input(scale);
  for (const Tensor& word : words) call.input(word);
  call.output(scale).output(words[tracker]).map({});
}

}  // namespace kiln::amp
