#include "nn/grad_scaler.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "autograd/history.h"
#include "backends/capture_stream.h"
#include "kiln/creation.h"
#include "kiln/graph.h"
#include "nn/state.h"

namespace kiln::amp {
namespace {

constexpr std::int64_t scaler_version = 1;
/// In the order of `Word`.
constexpr const char* word_names[] = {"_growth_tracker", "growth_factor", "backoff_factor",
                                      "growth_interval"};

void check_scale(OpName op, std::string_view name, double scale) {
  if (!(scale >= std::numeric_limits<float>::denorm_min() && scale <= std::numeric_limits<float>::max()))
    fail(op, "{} must be a positive number that float32 holds, got {}", name, scale);
}

}  // namespace

void GradScaler::State::set(OpName op, const GradScalerOptions& given, double clean_steps) {
  if (!(given.growth_factor > 1 && std::isfinite(given.growth_factor)))
    fail(op, "growth_factor must be above 1, got {}", given.growth_factor);
  if (!(given.backoff_factor > 0 && given.backoff_factor < 1))
    fail(op, "backoff_factor must be above 0 and below 1, got {}", given.backoff_factor);
  if (given.growth_interval < 1)
    fail(op, "growth_interval must be at least 1, got {}", given.growth_interval);
  options = given;
  const std::vector words{clean_steps, given.growth_factor, given.backoff_factor,
                          static_cast<double>(given.growth_interval)};
  const auto put = [&](Tensor& target, const Tensor& values) {
    // In place, because a captured step knows the addresses.
    if (is_settled) {
      target.copy_(values);
    } else {
      target = values;
    }
  };
  put(growth, tensor(words, {.dtype = float64, .device = Device()}));
  put(scale, tensor(given.init_scale, {.dtype = float32, .device = Device()}));
  put(was_skipped, tensor(false, {.device = Device()}));
}

void GradScaler::State::settle_on(Device device) {
  if (is_settled) return;
  const NoCaptureGuard at_once;
  for (Tensor* each : {&scale, &growth, &was_skipped}) *each = each->to(device);
  is_settled = true;
}

GradScaler::GradScaler(const GradScalerOptions& options) : state_(std::make_shared<State>()) {
  constexpr OpName op = "GradScaler";
  state_->options = options;
  if (!options.enabled) return;
  backend::refuse_capture(op, "a replay would make no scaler; make it first");
  check_scale(op, "init_scale", options.init_scale);
  state_->set(op, options, 0);
}

GradScaler& GradScaler::operator=(GradScaler&& other) noexcept {
  if (state_ && this != &other) *state_->is_replaced = true;
  state_ = std::move(other.state_);
  return *this;
}

GradScaler::State& GradScaler::state() const {
  if (!state_) fail("GradScaler", "it has been moved from");
  return *state_;
}

Tensor GradScaler::scale(const Tensor& outputs) {
  constexpr OpName op = "scale";
  const TensorImpl& source = impl(outputs, op);
  if (!is_enabled()) return outputs;
  state().settle_on(source.device);
  state().note_captured_use();
  const Tensor factor = state().scale.to(source.device);
  Tensor result = outputs.detach().mul(factor);
  if (!ops::tracks(outputs)) return result;
  ops::record(op, {outputs}, {result}, {factor},
              [own = std::weak_ptr(state_)](const ops::Backward& backward) {
                if (const std::shared_ptr<State> self = own.lock()) self->note_backward();
                return ops::Gradients{backward.grad().mul(backward.saved(0))};
              });
  return result;
}

void GradScaler::unscale_(optim::Optimizer& optimizer) {
  constexpr OpName op = "unscale_";
  if (!is_enabled()) return;
  state().enter(op);
  if (const State::Unscaled* done = state().find(&optimizer.state())) {
    if (done->has_stepped) fail(op, "it is being called after step; call it before, or call update first");
    fail(op, "it has already been called on this optimizer since the last update");
  }
  state().unscale(op, &optimizer.state(), optimizer.parameters());
}

void GradScaler::step(optim::Optimizer& optimizer) {
  constexpr OpName op = "step";
  if (!is_enabled()) return optimizer.step();
  State& self = state();
  self.enter(op);
  State::Unscaled* own = self.find(&optimizer.state());
  if (own == nullptr) own = &self.unscale(op, &optimizer.state(), optimizer.parameters());
  if (own->has_stepped) fail(op, "it has already been called on this optimizer since the last update");
  if (!own->has_gradients) {
    self.unscaled.erase(self.unscaled.begin() + (own - self.unscaled.data()));
    fail(op, "no inf checks were recorded for this optimizer, because none of its parameters has a gradient");
  }
  optimizer.step_unless(own->has_overflowed);
  self.was_skipped.logical_or_(own->has_overflowed);
  own->has_stepped = true;
}

void GradScaler::update(const Operand& new_scale) {
  constexpr OpName op = "update";
  if (!is_enabled()) return;
  State& self = state();
  self.enter(op);
  if (new_scale.is_number()) {
    check_scale(op, "new_scale", new_scale.number().to<double>());
    self.scale.fill_(new_scale.number());
  } else if (new_scale.is_tensor()) {
    const Tensor& given = new_scale.tensor();
    if (impl(given, op).numel != 1 || given.requires_grad())
      fail(op, "new_scale must be a number, or a tensor of one element that does not require grad");
    self.scale.copy_(given.view(Dims{}));
  } else if (std::any_of(self.unscaled.begin(), self.unscaled.end(),
                         [](const State::Unscaled& each) { return each.has_gradients; })) {
    self.adjust_scale();
  } else {
    self.end_iteration();
    fail(op,
         "no inf checks were recorded since the last update; call step or unscale_ first, after backward");
  }
  self.end_iteration();
}

double GradScaler::get_scale() const {
  if (!is_enabled()) return 1;
  check_host_may_read("get_scale", state().scale);
  return state().scale.item<double>();
}

bool GradScaler::was_step_skipped() const {
  if (!is_enabled()) return false;
  check_host_may_read("was_step_skipped", state().was_skipped);
  return state().was_skipped.item<bool>();
}

Tensor GradScaler::step_skipped() const {
  return state().is_settled ? state().was_skipped.clone() : zeros({}, {.dtype = bool_});
}

bool GradScaler::is_enabled() const { return state().options.enabled; }

GradScalerOptions GradScaler::options() const { return state().options; }

NamedTensors GradScaler::state_dict() const {
  if (!is_enabled()) return {};
  check_host_may_read("state_dict", state().scale);
  std::vector<NamedTensors::Item> items;
  items.emplace_back(nn::version_name, nn::version_tensor(scaler_version));
  items.emplace_back("scale", tensor(get_scale(), {.dtype = float32, .device = Device()}));
  const std::vector<double> words = state().growth.to_vector<double>();
  for (int i = 0; i < State::word_count; ++i)
    items.emplace_back(word_names[i], tensor(words[i], {.dtype = float64, .device = Device()}));
  return NamedTensors(std::move(items));
}

void GradScaler::load_state_dict(const NamedTensors& saved) {
  constexpr OpName op = "load_state_dict";
  if (!is_enabled()) return;
  backend::refuse_capture(op, "a replay would load nothing; load it before the capture, or between replays");
  if (saved.empty()) fail(op, "the state is empty, as that of a GradScaler that is not enabled is");
  nn::check_version(op, "the state", "a GradScaler's state", saved, scaler_version);
  nn::StateCheck check(saved);
  check.take(std::string(nn::version_name), {});
  check.take("scale", {});
  for (const char* name : word_names) check.take(name, {});
  check.refuse_misfit(op, "the state", "a GradScaler");

  const auto word = [&](State::Word index) { return saved[word_names[index]].item<double>(); };
  for (const State::Word count : {State::tracker, State::growth_interval}) {
    if (!(word(count) >= 0 && word(count) <= 0x1p63))
      fail(op, "{} must be a count, got {}", word_names[count], word(count));
  }
  // A run whose every step overflows gets to 0, and its state must load too.
  const auto scale = saved["scale"].item<double>();
  if (scale != 0) check_scale(op, "scale", scale);
  const auto interval = static_cast<std::int64_t>(std::min(word(State::growth_interval), 0x1p62));
  state().set(op, {scale, word(State::growth_factor), word(State::backoff_factor), interval},
              word(State::tracker));
}

}  // namespace kiln::amp
