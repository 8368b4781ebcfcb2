#pragma once

// Comparing a scheduled step with the same step run eagerly.

#include <kiln/schedule.h>

#include <map>

#include "schedule/programs/program.h"

namespace kiln::test {

/// All that a user could see of two runs.
struct Observation {
  std::string error{};
  /// The results of each run, then the givens, then the next random numbers.
  std::vector<Array> values{};
  std::vector<Dims> strides{};
  bool are_guards_intact = true;
};

struct Verdict {
  /// Empty if the runs agree and no kernel was given up.
  std::string problem;
  /// For each pass that ran.
  std::map<std::string, std::int64_t> changes;
  /// The steps that are left, and the reports as text.
  std::size_t steps = 0;
  std::string log;
};

/// What may differ, as a share of a tensor's largest value, where only the order of sums does.
inline constexpr double last_bits = 1e-5;

enum class As : std::uint8_t { graph, model };

class Trial {
 public:
  using Step = std::function<Tensors(const Tensors& x)>;

  Trial(Program program, As form);
  /// A graph of a step on random float32 tensors of these shapes.
  Trial(const std::vector<Dims>& shapes, Step step);

  /// That of the eager run, if any.
  const std::string& error() const { return expected_.error; }
  /// With no tolerance the bits must agree, apart from those of a NaN.
  Verdict run(std::string_view passes, double tolerance) const;

  /// The pass changes something by itself, and does not run when it alone is off. Returns what it did.
  /// `partners` are the passes that it works with, as in ",+constants".
  Verdict expect_changed_by(const std::string& pass, double tolerance = 0, const std::string& partners = "",
                            Where where = Where()) const;
  /// The pass changes nothing, and the log has this reason.
  void expect_left_by(const std::string& pass, std::string_view reason = "", const std::string& partners = "",
                      Where where = Where()) const;

 private:
  Observation observe(const Tensors& givens, const std::function<Tensors()>& run) const;
  Observation eagerly() const;
  Observation as_graph(std::vector<ScheduleReport>& reports) const;
  Observation as_model(std::vector<ScheduleReport>& reports) const;
  Tensors run_step(const Tensors& givens) const { return step_ ? step_(givens) : program_.run(givens); }

  Program program_;
  Step step_;
  std::optional<Model> model_;
  Observation expected_;
};

}  // namespace kiln::test
