#include "schedule/schedule.h"

#include <algorithm>

#include "launch/steps/joined.h"
#include "launch/warm/notes.h"
#include "ops/autocast/autocast.h"
#include "schedule/constants.h"
#include "schedule/run.h"
#include "schedule/watchers.h"

namespace kiln::schedule {
namespace {

PassSet passes_where(bool Pass::*flag) {
  PassSet passes = 0;
  for (const Pass& pass : all_passes()) passes |= PassSet{pass.*flag} << (&pass - all_passes().data());
  return passes;
}

bool has_pass(PassSet passes, void (*run)(Plan&)) {
  const auto pass = std::find_if(all_passes().begin(), all_passes().end(),
                                 [&](const Pass& each) { return each.run == run; });
  return (passes >> (pass - all_passes().begin()) & 1) != 0;
}

void run_passes(Plan& plan, PassSet passes, ScheduleReport& report) {
  if (plan.constants == nullptr || !has_pass(passes, compute_constants))
    passes &= ~passes_where(&Pass::needs_constants);
  report.passes.clear();
  for (const Pass& pass : all_passes()) {
    if (!has_pass(passes, pass.run)) continue;
    plan.changes = 0;
    pass.run(plan);
    if (plan.explains)
      report.passes.push_back({std::string(pass.name), plan.changes, std::exchange(plan.notes, {})});
  }
  if (!has_pass(passes, place_in_arena)) place_apart(plan);
  for (Step& step : plan.steps()) {
    if (step.loop) launch::name_kernel(*step.loop);
  }
}

std::string message_of(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const Error& caught) {
    return caught.what();
  }
}

/// What is left out of further attempts, since its kernels cannot be had.
struct Retreat {
  PassSet passes;
  std::set<int> apart{};
  std::vector<std::string> reasons{};

  /// Returns false if there is nothing left to give up.
  bool give_up(const Step* step, const std::exception_ptr& error) {
    reasons.push_back(
        fmt::format("gave up{}: {}", step != nullptr ? " [" + name_of(*step) + "]" : "", message_of(error)));
    if (step != nullptr && step->loop && (step->loop->is_joined || step->work)) {
      for (const Part& part : step->loop->parts) apart.insert(part.step);
      return true;
    }
    // The steps' ids depend on the passes that run.
    apart.clear();
    // Another layout, or a bias inside a product, can need a kernel too.
    const PassSet fewer = passes & ~passes_where(&Pass::needs_kernels);
    const PassSet before = passes;
    passes = fewer != passes ? fewer : passes & passes_where(&Pass::keeps_order);
    return passes != before;
  }
};

void publish(const Plan& plan, ScheduleReport& report, std::vector<std::string> reasons) {
  if (!reasons.empty())
    report.passes.push_back(
        {"missing kernels", static_cast<std::int64_t>(reasons.size()), std::move(reasons)});
  for (const Step& step : plan.steps())
    report.steps.push_back(fmt::format("{}: {}", name_of(step), operands_of(step)));
  ScheduleWatchers::publish(report);
}

/// What a manifest needs beside the kernels of this run.
void note_other_ways(const Plan& recorded, PassSet passes) {
  // At other sizes, or with no compiler, the steps may run as they were recorded.
  Plan other = recorded;
  place_apart(other);
  note_kernels(other);
  if (recorded.device().is_cuda()) return;

  const launch::DryRun as_gpu({.platform = jit::Platform::cuda});
  // Those of a dry run have no values, so they are kept apart from the model's.
  Constants constants;
  other = recorded;
  if (recorded.constants != nullptr) {
    constants.weights = recorded.constants->weights;
    other.constants = &constants;
  }
  make_schedule(other, passes);
}

}  // namespace

Plan make_schedule(const Plan& recorded, PassSet passes) {
  // The casts are among the steps, and the operations that passes record must add none.
  const ops::NoAutocast no_autocast;
  const bool is_dry = launch::DryRun::active() != nullptr;
  if (launch::is_noting() && !is_dry) note_other_ways(recorded, passes);
  ScheduleReport report{
      .device = recorded.device(), .recorded_steps = recorded.step_count(), .passes = {}, .steps = {}};
  Retreat retreat{passes};
  for (;;) {
    Plan plan = recorded;
    plan.explains = !is_dry && ScheduleWatchers::want_reports();
    plan.apart = retreat.apart;
    // The passes take two buffers to be different memory.
    const bool is_aliased = plan.recording.has_written_aliases();
    try {
      run_passes(plan, is_aliased ? retreat.passes & passes_where(&Pass::keeps_order) : retreat.passes,
                 report);
    } catch (const OutOfMemoryError&) {
      throw;
    } catch (const Error&) {
      if (!retreat.give_up(nullptr, std::current_exception())) throw;
      continue;
    }
    const std::vector<MissingKernel> missing = load_kernels(plan);
    if (missing.empty()) {
      if (plan.explains) publish(plan, report, std::move(retreat.reasons));
      plan.recording.hold_storages();
      return plan;
    }
    for (const MissingKernel& each : missing) {
      const PassSet before = retreat.passes;
      if (!retreat.give_up(each.step, each.error)) std::rethrow_exception(each.error);
      if (retreat.passes != before) break;
    }
  }
}

}  // namespace kiln::schedule
