#include "backends/cpu/pool/worker.h"

#include <strings.h>

#include "backends/cpu/pool/contention.h"
#include "backends/cpu/pool/guest_thread.h"
#include "jit/settings.h"

namespace kiln::backend::cpu {
namespace {

/// Stands in a worker's offer while it works.
Seat accepted_offer;

constexpr double seconds_between_moves = 0.004;

/// Long enough to bridge the serial work between the launches of a model, where a sleeper would come late.
double seconds_to_spin() {
  return strcasecmp(jit::variable("OMP_WAIT_POLICY").c_str(), "passive") == 0 ? 0 : 500e-6;
}

}  // namespace

bool Worker::start() {
  spin_seconds_ = seconds_to_spin();
  return start_guest_thread([](void* self) -> void* { static_cast<Worker*>(self)->serve(); }, this);
}

void Worker::forget() {
  offered_ = nullptr;
  is_asleep_ = 0;
  rests_until_ = 0;
}

bool Worker::offer(Seat& seat, int callers_core) {
  Seat* none = nullptr;
  if (!offered_.compare_exchange_strong(none, &seat)) return false;
  seat.worker = this;
  if (callers_core_.load(std::memory_order_relaxed) != callers_core)
    callers_core_.store(callers_core, std::memory_order_relaxed);
  if (is_asleep_.load() != 0 && is_asleep_.exchange(0) != 0) wake(&is_asleep_);
  return true;
}

void Worker::dismiss(Seat& seat) {
  const auto has_left = [&] { return seat.state.load(std::memory_order_acquire) == Seat::left; };
  if (has_left()) return;
  Seat* unanswered = &seat;
  if (offered_.load(std::memory_order_relaxed) == &seat &&
      offered_.compare_exchange_strong(unanswered, nullptr))
    return;
  if (spin_until(spin_seconds_, core_, has_left)) return;
  // Sleeping frees this core for the worker, if that is waiting for one.
  if (seat.state.exchange(Seat::awaited) == Seat::left) return;
  while (!has_left()) sleep_while(seat.state, Seat::awaited);
}

void Worker::serve() {
  Contention contention;
  const auto has_offer = [this] { return offered_.load() != nullptr; };
  double next_move_at = 0;
  for (;;) {
    const double now = jit::seconds_now();
    const double rest = contention.rest_needed(now);
    if (rest > 0) rests_until_.store(now + rest, std::memory_order_relaxed);
    const double until = rests_until_.load(std::memory_order_relaxed);
    if (until != 0 && now >= until) rests_until_.store(0, std::memory_order_relaxed);

    if (!spin_until(now < until ? 0 : spin_seconds_, callers_core_, has_offer)) {
      const double fell_asleep = jit::seconds_now();
      is_asleep_.store(1);
      if (!has_offer()) sleep_while(is_asleep_, 1);
      is_asleep_.store(0);
      contention.note_sleep(jit::seconds_now() - fell_asleep);
    }

    // Where no core is idle, the system wakes a thread beside its waker, even if the others have only work
    // that would give way. Left there, it would rest and never be moved.
    if (const int core = sched_getcpu();
        core == callers_core_.load(std::memory_order_relaxed) && jit::seconds_now() >= next_move_at) {
      leave_core(core);
      next_move_at = jit::seconds_now() + seconds_between_moves;
    }

    Seat* seat = offered_.load(std::memory_order_relaxed);
    if (seat == nullptr || !offered_.compare_exchange_strong(seat, &accepted_offer)) continue;
    core_.store(sched_getcpu(), std::memory_order_relaxed);
    fesetmode(&seat->team->float_mode);
    seat->team->work(*seat, [] {});
    // The caller may have unmasked exceptions, and the worker's own arithmetic is inexact.
    fesetmode(FE_DFL_MODE);
    // Free first, so that the caller's next launch finds it so.
    offered_.store(nullptr, std::memory_order_release);
    Futex* const state = &seat->state;
    if (state->exchange(Seat::left, std::memory_order_release) == Seat::awaited) wake(state);
  }
}

}  // namespace kiln::backend::cpu
