#include "schedule/trial.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "support/schedule.h"

namespace kiln::test {
namespace {

std::string text_of(Number value) { return to_string(Scalar(static_cast<double>(value))); }

std::string difference(const Array& actual, const Array& expected, double tolerance) {
  if (actual.shape != expected.shape || actual.dtype != expected.dtype) return "another shape or dtype";
  Number largest = 1;
  for (const Number value : expected.values) largest = std::max(largest, std::abs(value));
  for (std::size_t i = 0; i < actual.values.size(); ++i) {
    const Number a = actual.values[i];
    const Number b = expected.values[i];
    if ((a == b && std::signbit(a) == std::signbit(b)) || (std::isnan(a) && std::isnan(b))) continue;
    if (tolerance == 0 || !std::isfinite(a - b) || std::abs(a - b) > tolerance * largest)
      return text_of(a) + " for " + text_of(b) + " at " + std::to_string(i);
  }
  return {};
}

/// A model's error names its node first, and on a GPU a later node may be the one to report it.
std::string cause_of(const std::string& error) { return error.substr(error.rfind(':') + 1); }

std::string difference(const Observation& actual, const Observation& expected, double tolerance) {
  if (on_cuda() ? cause_of(actual.error) != cause_of(expected.error) : actual.error != expected.error)
    return "the error '" + actual.error + "' for '" + expected.error + "'";
  if (actual.strides != expected.strides) return "other strides";
  if (!actual.are_guards_intact) return "a write outside a tensor";
  for (std::size_t i = 0; i < expected.values.size(); ++i) {
    const std::string problem = difference(actual.values[i], expected.values[i], tolerance);
    if (!problem.empty()) return problem + " in tensor " + std::to_string(i);
  }
  return {};
}

}  // namespace

Trial::Trial(Program program, As form) : program_(std::move(program)) {
  if (form == As::model) model_.emplace(load_as_model(program_));
  expected_ = eagerly();
}

Trial::Trial(const std::vector<Dims>& shapes, Step step) : step_(std::move(step)) {
  Random random(1);
  program_.has_dense_givens = false;
  for (const Dims& shape : shapes)
    program_.givens.push_back({.values = random.array(shape, float32, {-2, 2}), .layout = row_major(shape)});
  expected_ = eagerly();
}

Observation Trial::observe(const Tensors& givens, const std::function<Tensors()>& run) const {
  Observation seen;
  manual_seed(7);
  try {
    // The second starts from what the first wrote, and on a GPU it is a model's CUDA graph.
    for (int turn = 0; turn < 2; ++turn) {
      const Tensors results = run();
      synchronize();
      for (const Tensor& result : results) {
        seen.values.push_back(read(result));
        seen.strides.push_back(result.stride());
      }
    }
  } catch (const Error& error) {
    seen = {.error = error.what()};
    // A GPU goes on after an error, with whatever the failed step left.
    if (on_cuda()) return seen;
  }
  for (std::size_t i = 0; i < givens.size(); ++i) {
    seen.values.push_back(read(givens[i].detach()));
    if (!program_.has_dense_givens && program_.givens[i].kind != Given::Kind::loan)
      seen.are_guards_intact &= guards_intact(givens[i].detach());
  }
  if (seen.error.empty()) seen.values.push_back(read(rand({2})));
  return seen;
}

Observation Trial::eagerly() const {
  const WithPasses none("0");
  std::vector<ScheduleReport> unused;
  if (model_) return as_model(unused);
  const Tensors givens = program_.make_givens();
  return observe(givens, [&] { return run_step(givens); });
}

Observation Trial::as_graph(std::vector<ScheduleReport>& reports) const {
  const Tensors givens = program_.make_givens();
  Tensors results;
  const ScheduleTrace trace;
  const Graph graph([&] { results = run_step(givens); });
  reports = trace.reports();
  return observe(givens, [&] {
    graph.replay();
    return results;
  });
}

Observation Trial::as_model(std::vector<ScheduleReport>& reports) const {
  const NoGradGuard no_grad;
  const Tensors inputs = make_inputs(program_);
  bool is_first = true;
  return observe(inputs, [&] {
    if (!std::exchange(is_first, false)) return model_->forward(inputs);
    const ScheduleTrace trace;
    Tensors results = model_->forward(inputs);
    reports = trace.reports();
    return results;
  });
}

Verdict Trial::run(std::string_view passes, double tolerance) const {
  const WithPasses chosen(passes);
  std::vector<ScheduleReport> reports;
  Verdict verdict;
  verdict.problem = difference(model_ ? as_model(reports) : as_graph(reports), expected_, tolerance);
  for (const ScheduleReport& each : reports) {
    for (const PassReport& pass : each.passes) verdict.changes[pass.name] += pass.changes;
    verdict.steps += each.steps.size();
    verdict.log += to_string(each);
  }
  if (verdict.changes.contains("missing kernels")) verdict.problem += " a kernel was given up";
  if (!verdict.problem.empty())
    verdict.problem = "with the passes " + std::string(passes) + ": " + verdict.problem + "\n" + verdict.log;
  return verdict;
}

Verdict Trial::expect_changed_by(const std::string& pass, double tolerance, const std::string& partners,
                                 Where where) const {
  Verdict alone = run("0,+" + pass + partners, tolerance);
  report(alone.problem, where);
  report(alone.changes[pass] != 0 ? "" : pass + " changed nothing\n" + alone.log, where);
  const Verdict without = run("1,-" + pass, last_bits);
  report(without.problem, where);
  report(without.changes.contains(pass) ? pass + " ran although it was off" : "", where);
  return alone;
}

void Trial::expect_left_by(const std::string& pass, std::string_view reason, const std::string& partners,
                           Where where) const {
  Verdict alone = run("0,+" + pass + partners, 0);
  report(alone.problem, where);
  const bool is_left = alone.changes[pass] == 0 && alone.log.find(reason) != std::string::npos;
  report(is_left ? "" : "expected " + pass + " to refuse: " + std::string(reason) + "\n" + alone.log, where);
}

}  // namespace kiln::test
