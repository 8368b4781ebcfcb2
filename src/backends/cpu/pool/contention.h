#pragma once

// A launch cannot end while one of its workers is off its core in the middle of a chunk, and the system takes
// a core away for milliseconds at a time. So a worker that has to share its core does more harm than good.

#include <sys/resource.h>

#include <algorithm>
#include <ctime>

#include "jit/clock.h"

namespace kiln::backend::cpu {

/// Watches the thread that made it, and says when that should stay out of the way.
class Contention {
 public:
  void note_sleep(double seconds) { start_ += seconds; }

  /// For how many seconds to rest, which is mostly 0. It asks the system only once in a window.
  double rest_needed(double now) {
    const double awake = now - start_;
    if (awake < window) return 0;
    const Usage before = usage_;
    usage_ = read_usage();
    start_ = now;
    // Time is also lost to page faults, which resting would not cure.
    const bool is_crowded =
        usage_.preemptions > before.preemptions && usage_.seconds - before.seconds < 0.75 * awake;
    if (!is_crowded) {
      next_rest_ = next_rest_ > window ? next_rest_ / 4 : 0;
      return 0;
    }
    // One bad window happens on an idle machine too, and costs no rest.
    const double rest = next_rest_;
    next_rest_ = std::clamp(2 * rest, window, longest_rest);
    return rest;
  }

 private:
  /// A few of the scheduler's time slices.
  static constexpr double window = 0.008;
  static constexpr double longest_rest = 0.256;

  struct Usage {
    double seconds;
    long preemptions;
  };

  static Usage read_usage() {
    // The times of `getrusage` are only as fine as the scheduler's tick.
    timespec time{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    rusage counts{};
    getrusage(RUSAGE_THREAD, &counts);
    return {static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec), counts.ru_nivcsw};
  }

  /// The start of the window, moved on by the time asleep.
  double start_ = jit::seconds_now();
  Usage usage_ = read_usage();
  double next_rest_ = 0;
};

}  // namespace kiln::backend::cpu
