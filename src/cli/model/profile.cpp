#include "cli/model/profile.h"

#include <fmt/core.h>

#include <algorithm>
#include <fstream>
#include <nlohmann/json.hpp>

#include "kiln/error.h"

namespace kiln::cli {
namespace {

/// More would only make the file large.
constexpr std::size_t max_traced_calls = 20;

double median_of(std::vector<double> values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::nth_element(values.begin(), middle, values.end());
  return *middle;
}

std::string rate_of(double operations, double bytes, double seconds) {
  if (seconds <= 0) return fmt::format("{:>9} {:>7}", "", "");
  return fmt::format("{:>9} {:7.1f}", operations > 0 ? fmt::format("{:.1f}", operations / seconds / 1e9) : "",
                     bytes / seconds / 1e9);
}

std::string table_of(const Profile::Groups& groups, std::size_t calls, const char* heading) {
  std::vector<std::pair<double, const Profile::Groups::value_type*>> rows;
  double total = 0;
  for (const auto& entry : groups) {
    std::vector<double> seconds = entry.second.seconds;
    seconds.resize(calls);
    total += rows.emplace_back(median_of(std::move(seconds)), &entry).first;
  }
  std::stable_sort(rows.begin(), rows.end(), [](const auto& a, const auto& b) { return a.first > b.first; });
  std::string text = fmt::format("\n{:>9} {:>6} {:>5} {:>9} {:>9} {:>7}  {}\n", "ms", "share", "steps",
                                 "us/step", "GFLOP/s", "GB/s", heading);
  const auto count = static_cast<double>(calls);
  for (const auto& [seconds, entry] : rows) {
    const auto& [name, operands] = entry->first;
    const Profile::Group& group = entry->second;
    text += fmt::format("{:9.3f} {:5.1f}% {:5g} {:9.1f} {}  {}{}{}\n", seconds * 1e3,
                        total > 0 ? 100 * seconds / total : 0, group.steps / count,
                        seconds * 1e6 * count / group.steps,
                        rate_of(group.operations / count, group.bytes / count, seconds), name,
                        operands.empty() ? "" : ": ", operands);
  }
  return text + fmt::format("{:9.3f} in all\n", total * 1e3);
}

nlohmann::json slice(const std::string& name, double start, double seconds) {
  return {{"name", name}, {"ph", "X"}, {"pid", 1}, {"tid", 1}, {"ts", start * 1e6}, {"dur", seconds * 1e6}};
}

}  // namespace

void Profile::add_call(const std::vector<StepTime>& steps, double seconds) {
  call_seconds_.push_back(seconds);
  for (const StepTime& step : steps) {
    for (Group* group : {&kernels_[{step.name, ""}], &shapes_[{step.name, step.operands}]}) {
      group->steps += 1;
      group->operations += step.operations;
      group->bytes += static_cast<double>(step.bytes);
      group->seconds.resize(call_seconds_.size());
      group->seconds.back() += step.seconds;
    }
  }
  if (traced_.size() < max_traced_calls) traced_.push_back({steps, seconds});
}

std::string Profile::tables() const {
  const std::size_t calls = call_seconds_.size();
  return fmt::format("\nMedians of {} further calls, which took {:.3f} ms with each step timed:\n", calls,
                     median_of(call_seconds_) * 1e3) +
         table_of(shapes_, calls, "kernel and operands") + table_of(kernels_, calls, "kernel");
}

void Profile::save_trace(const std::string& path) const {
  nlohmann::json events = nlohmann::json::array();
  double start = 0;
  for (const Call& call : traced_) {
    events.push_back(slice("call", start, call.seconds));
    for (const StepTime& step : call.steps) {
      events.push_back(slice(step.name, start + step.start_seconds, step.seconds));
      events.back()["args"] = {{"operands", step.operands},
                               {"node", step.origin},
                               {"operations", step.operations},
                               {"bytes", step.bytes}};
    }
    start += call.seconds;
  }
  std::ofstream file(path);
  // A node's name comes from the model's file.
  file << nlohmann::json{{"traceEvents", events}}.dump(-1, ' ', false,
                                                       nlohmann::json::error_handler_t::replace)
       << '\n';
  file.close();
  if (!file) throw Error(fmt::format("cannot write the trace to {}", path));
}

}  // namespace kiln::cli
