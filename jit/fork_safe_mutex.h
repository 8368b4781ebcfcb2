#pragma once

#include <pthread.h>

#include <mutex>

namespace kiln::jit {

/// One mutex for each `Tag`. `fork` waits for it, so a child never inherits it locked by a thread that the
/// child lacks. Take no other such mutex while holding one: `fork` takes them in an order of its own.
template <class Tag>
std::mutex& fork_safe_mutex() {
  static constinit std::mutex mutex;
  [[maybe_unused]] static const int registered =
      pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, [] { mutex.unlock(); });
  return mutex;
}

}  // namespace kiln::jit
