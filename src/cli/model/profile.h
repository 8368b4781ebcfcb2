#pragma once

// Where the time of a model's calls goes.

#include <map>
#include <string>
#include <vector>

#include "kiln/schedule.h"

namespace kiln::cli {

class Profile {
 public:
  /// The steps' times count from the call's start.
  void add_call(const std::vector<StepTime>& steps, double seconds);

  bool is_empty() const { return kernels_.empty(); }
  /// A table by kernel and operands, and one by kernel, the slowest first.
  std::string tables() const;
  /// In Chrome's JSON format, which Perfetto reads.
  void save_trace(const std::string& path) const;

  /// Steps that one call runs, taken together.
  struct Group {
    double steps = 0;
    double operations = 0;
    double bytes = 0;
    /// For each call.
    std::vector<double> seconds;
  };
  /// By the kernel's name and its operands.
  using Groups = std::map<std::pair<std::string, std::string>, Group>;

 private:
  struct Call {
    std::vector<StepTime> steps;
    double seconds;
  };

  Groups kernels_;
  Groups shapes_;
  std::vector<double> call_seconds_;
  std::vector<Call> traced_;
};

}  // namespace kiln::cli
