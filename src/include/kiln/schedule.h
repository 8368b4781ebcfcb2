#pragma once

// Choosing and watching the passes that speed up graphs and models. See docs/schedules.md.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "kiln/api.h"
#include "kiln/device.h"

namespace kiln {

/// `KILN_SCHEDULE`: "1" for all passes, which is the default, and "0" for none. Either may be followed by
/// passes to leave out or to add, as in "1,-fusion" or "0,+memory". A graph keeps the passes that it was
/// captured with.
KILN_API void set_schedule(std::string_view passes);
/// A text that `set_schedule` takes.
KILN_API std::string get_schedule();

struct PassReport {
  std::string name;
  /// 0 if it found nothing to do.
  std::int64_t changes = 0;
  /// What it did, and why it left other things alone.
  std::vector<std::string> notes;
};

struct ScheduleReport {
  Device device;
  /// Before the passes.
  std::int64_t recorded_steps = 0;
  /// Those that ran, in order.
  std::vector<PassReport> passes;
  /// What is left: a line for each step. Most are one launch.
  std::vector<std::string> steps;
};

/// What `KILN_LOG=schedule` prints.
KILN_API std::string to_string(const ScheduleReport& report);

/// Collects a report of each schedule that this thread makes while it lives. A model then makes its schedule
/// anew at each call.
class KILN_API ScheduleTrace {
 public:
  ScheduleTrace();
  ~ScheduleTrace();
  ScheduleTrace(const ScheduleTrace&) = delete;
  ScheduleTrace& operator=(const ScheduleTrace&) = delete;

  const std::vector<ScheduleReport>& reports() const { return reports_; }

 private:
  friend struct ScheduleWatchers;

  std::vector<ScheduleReport> reports_;
  ScheduleTrace* outer_;
};

struct StepTime {
  /// "matmul, then add + relu".
  std::string name;
  /// The shapes of its tensors.
  std::string operands;
  /// The model's node that it comes from.
  std::string origin;
  /// Since the profile was made.
  double start_seconds = 0;
  double seconds = 0;
  /// Multiplications and additions, for products, convolutions and attention; else 0.
  double operations = 0;
  /// Of the tensors that it reads and writes.
  std::int64_t bytes = 0;
};

/// Times each step of the scheduled models that this thread calls while it lives. On a GPU it waits for each.
class KILN_API ScheduleProfile {
 public:
  ScheduleProfile();
  ~ScheduleProfile();
  ScheduleProfile(const ScheduleProfile&) = delete;
  ScheduleProfile& operator=(const ScheduleProfile&) = delete;

  const std::vector<StepTime>& steps() const { return steps_; }

 private:
  friend struct ScheduleWatchers;

  std::vector<StepTime> steps_;
  double start_;
  ScheduleProfile* outer_;
};

}  // namespace kiln
