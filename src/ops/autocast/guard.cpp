#include "ops/autocast/guard.h"

#include <utility>

#include "ops/autocast/cache.h"

namespace kiln {
namespace ops::autocast {

constinit std::atomic<int> guarded_threads{0};

ThreadState& thread_state() {
  constinit thread_local ThreadState state;
  return state;
}

}  // namespace ops::autocast

AutocastState AutocastState::current() { return ops::autocast::thread_state().settings; }

AutocastState AutocastState::with(const AutocastOptions& options) const {
  const bool is_half = options.dtype == bfloat16 || options.dtype == float16;
  // Code written for PyTorch passes float32 when it turns autocast off.
  if (options.dtype && !is_half && options.enabled)
    fail("autocast", "dtype must be bfloat16 or float16, got {}; to turn autocast off, set enabled to false",
         *options.dtype);
  AutocastState next = *this;
  for (const DeviceType type : {DeviceType::cpu, DeviceType::cuda}) {
    if (options.device_type.value_or(type) != type) continue;
    next.enabled_[static_cast<int>(type)] = options.enabled;
    if (is_half) next.dtypes_[static_cast<int>(type)] = *options.dtype;
  }
  next.is_cache_enabled_ = options.cache_enabled.value_or(is_cache_enabled_);
  return next;
}

AutocastGuard::AutocastGuard(const AutocastState& state)
    : enables_(state.is_enabled(DeviceType::cpu) || state.is_enabled(DeviceType::cuda)) {
  ops::autocast::ThreadState& thread = ops::autocast::thread_state();
  previous_ = std::exchange(thread.settings, state);
  if (enables_ && thread.depth++ == 0) ++ops::autocast::guarded_threads;
}

AutocastGuard::~AutocastGuard() {
  ops::autocast::ThreadState& thread = ops::autocast::thread_state();
  thread.settings = previous_;
  if (!enables_ || --thread.depth != 0) return;
  --ops::autocast::guarded_threads;
  delete std::exchange(thread.cache, nullptr);
}

}  // namespace kiln
