#pragma once

#include <atomic>

#include "kiln/autocast.h"

namespace kiln::ops::autocast {

class CastCache;

struct ThreadState {
  AutocastState settings;
  /// The guards that enable something.
  int depth = 0;
  /// Made at first need, and deleted by the outermost of them.
  CastCache* cache = nullptr;
};

ThreadState& thread_state();

/// The threads whose depth is not 0. Operations test it first, since a thread-local costs a call.
extern std::atomic<int> guarded_threads;

inline bool may_be_on() { return guarded_threads.load(std::memory_order_relaxed) != 0; }

}  // namespace kiln::ops::autocast
