#pragma once

// This thread's `ScheduleTrace`s and `ScheduleProfile`s, and the log.

#include "kiln/schedule.h"
#include "schedule/plan.h"

namespace kiln {

struct ScheduleWatchers {
  static bool is_tracing();
  /// Whether `publish` has anyone to tell.
  static bool want_reports();
  static void publish(const ScheduleReport& report);

  static bool is_profiling();
  /// Runs the step and waits for it.
  static void time(const schedule::Plan& plan, const launch::Step& step, const std::function<void()>& run);

  /// Takes the watcher out of its thread's chain, wherever it is.
  template <class Watcher>
  static void leave(Watcher*& innermost, Watcher* watcher) {
    Watcher** link = &innermost;
    while (*link != nullptr && *link != watcher) link = &(*link)->outer_;
    if (*link != nullptr) *link = watcher->outer_;
  }
};

namespace schedule {

/// "float32[2, 3], float32[3] -> float32[2, 3]".
std::string operands_of(const Step& step);

}  // namespace schedule
}  // namespace kiln
