#pragma once

#include <fmt/core.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <string>
#include <utility>

namespace kiln::examples {

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

 private:
  using Clock = std::chrono::steady_clock;

  Clock::time_point start_ = Clock::now();
};

/// A bar on standard error. A terminal shows one line that changes, and a log gets a line now and then.
class Progress {
 public:
  /// `start` is the share that an earlier run has done.
  explicit Progress(std::string title, double start = 0) : title_(std::move(title)), start_(start) {}
  ~Progress() {
    if (is_terminal_) std::fputs("\r\033[K", stderr);
  }
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

  bool is_due() const { return stopwatch_.seconds() >= next_; }

  /// `done` is between 0 and 1.
  void draw(double done, const std::string& note) {
    constexpr int width = 30;
    const double seconds = stopwatch_.seconds();
    next_ = seconds + (is_terminal_ ? 0.1 : 5);
    const std::string bar(static_cast<std::size_t>(done * width), '#');
    std::string line = fmt::format("{} [{:<{}}] {:3.0f}%  {}", title_, bar, width, 100 * done, note);
    if (done > start_) line += fmt::format("  {:.0f} s left", seconds * (1 - done) / (done - start_));
    std::fputs((is_terminal_ ? "\r" + line + "\033[K" : line + "\n").c_str(), stderr);
  }

 private:
  std::string title_;
  double start_;
  bool is_terminal_ = isatty(STDERR_FILENO) != 0;
  Stopwatch stopwatch_;
  double next_ = 0;
};

}  // namespace kiln::examples
