#pragma once

// Waiting for another thread: a short spin, then sleep.

#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cstdint>

#include "jit/clock.h"

namespace kiln::backend::cpu {

/// Not `std::atomic::wait`, which spins whatever the user asks, and shares counters that a fork leaves wrong.
using Futex = std::atomic<std::uint32_t>;

/// May return early.
inline void sleep_while(Futex& word, std::uint32_t value) {
  syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, value, nullptr);
}

/// The word is not read, so its life may have ended.
inline void wake(Futex* word) { syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, 1); }

inline void relax_core() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ volatile("yield");
#endif
}

/// Returns false if `is_ready` did not hold within about that time. `other_core` is where the awaited thread
/// was last seen: spinning there would only keep it from running.
template <class Condition>
bool spin_until(double seconds, const std::atomic<int>& other_core, const Condition& is_ready) {
  if (seconds == 0) return is_ready();
  for (double deadline = 0;;) {
    for (int turn = 0; turn < 64; ++turn) {
      if (is_ready()) return true;
      relax_core();
    }
    const double now = jit::seconds_now();
    if (deadline == 0) deadline = now + seconds;
    if (now > deadline) return is_ready();
    if (sched_getcpu() == other_core.load(std::memory_order_relaxed)) sched_yield();
  }
}

}  // namespace kiln::backend::cpu
