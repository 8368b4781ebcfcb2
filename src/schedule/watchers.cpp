#include "schedule/watchers.h"

#include <cstdio>
#include <map>
#include <utility>

#include "backends/errors.h"
#include "jit/clock.h"
#include "jit/log.h"
#include "schedule/places.h"

namespace kiln {
namespace {

constinit thread_local ScheduleTrace* innermost_trace = nullptr;
constinit thread_local ScheduleProfile* innermost_profile = nullptr;

bool logs_schedules() {
  return backend::with_kiln_errors([] { return jit::logs("schedule"); });
}

/// A model repeats its layers, so equal lines are given once, where the first stood, with their count.
void add_counted(std::string& text, const std::vector<std::string>& lines) {
  std::map<std::string_view, int> counts;
  for (const std::string& line : lines) ++counts[line];
  for (const std::string& line : lines) {
    const int count = std::exchange(counts[line], 0);
    if (count != 0)
      text += fmt::format("    {}{}\n", line, count > 1 ? fmt::format(" ({} times)", count) : "");
  }
}

}  // namespace

std::string schedule::operands_of(const Step& step) {
  std::string read;
  std::string written;
  for_each_place(step, [&](const Place& place) {
    Dims shape = place.shape;
    for (int d = 0; d < shape.size(); ++d) shape[d] = place.strides[d] == 0 ? 1 : shape[d];
    std::string& list = place.is_written ? written : read;
    list += fmt::format("{}{}{}", list.empty() ? "" : ", ", to_string(place.dtype), to_string(shape));
  });
  return fmt::format("{}{}-> {}", read, read.empty() ? "" : " ", written);
}

std::string to_string(const ScheduleReport& report) {
  std::string text = fmt::format("schedule on {}: {} steps became {}\n", to_string(report.device),
                                 report.recorded_steps, report.steps.size());
  for (const PassReport& pass : report.passes) {
    if (pass.notes.empty()) continue;
    text += fmt::format("  {}:\n", pass.name);
    add_counted(text, pass.notes);
  }
  text += "  steps:\n";
  for (const std::string& step : report.steps) text += fmt::format("    {}\n", step);
  return text;
}

ScheduleTrace::ScheduleTrace() : outer_(std::exchange(innermost_trace, this)) {}

ScheduleTrace::~ScheduleTrace() { ScheduleWatchers::leave(innermost_trace, this); }

ScheduleProfile::ScheduleProfile()
    : start_(jit::seconds_now()), outer_(std::exchange(innermost_profile, this)) {}

ScheduleProfile::~ScheduleProfile() { ScheduleWatchers::leave(innermost_profile, this); }

bool ScheduleWatchers::is_tracing() { return innermost_trace != nullptr; }

bool ScheduleWatchers::want_reports() { return is_tracing() || logs_schedules(); }

void ScheduleWatchers::publish(const ScheduleReport& report) {
  for (ScheduleTrace* trace = innermost_trace; trace != nullptr; trace = trace->outer_)
    trace->reports_.push_back(report);
  if (logs_schedules()) std::fputs(("kiln: " + to_string(report)).c_str(), stderr);
}

bool ScheduleWatchers::is_profiling() { return innermost_profile != nullptr; }

void ScheduleWatchers::time(const schedule::Plan& plan, const launch::Step& step,
                            const std::function<void()>& run) {
  backend::Stream& stream = backend::current_stream(plan.device());
  const double start = jit::seconds_now();
  const std::unique_ptr<backend::Event> before = stream.mark(true);
  run();
  const std::unique_ptr<backend::Event> after = stream.mark(true);
  after->wait();
  StepTime time{.name = schedule::name_of(step),
                .operands = schedule::operands_of(step),
                .origin = plan.origin_of(step),
                .seconds = before->milliseconds_until(*after) / 1000,
                .operations = step.work ? step.work->operations(step.operands) : 0};
  for_each_place(step, [&](const launch::Place& place) {
    // A loop reads a table only here and there.
    if (place.role != launch::Role::table || !step.loop)
      time.bytes += schedule::element_count(place) * element_size(place.dtype);
  });
  for (ScheduleProfile* profile = innermost_profile; profile != nullptr; profile = profile->outer_) {
    time.start_seconds = start - profile->start_;
    profile->steps_.push_back(time);
  }
}

}  // namespace kiln
