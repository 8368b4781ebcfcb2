// Computes once what depends only on a model's weights and on the sizes. A result is named by the steps that
// make it, so the schedules for other sizes, and of other models with the same weights, find and share those
// that come from the weights alone.

#include "schedule/constants.h"

#include <algorithm>
#include <array>
#include <atomic>

#include "kiln/cudnn.h"
#include "launch/warm/dry_run.h"
#include "schedule/passes.h"
#include "schedule/run.h"

namespace kiln::schedule {
namespace {

class Naming {
 public:
  explicit Naming(const Plan& plan)
      : names_(plan.recording.buffers.size()),
        setting_(fmt::format("{} {} {}", to_string(plan.device()),
                             plan.device().is_cuda() && cudnn_allow_tf32(),
                             launch::DryRun::active() != nullptr)) {
    for (std::size_t b = 0; b < names_.size(); ++b) {
      const Buffer& buffer = plan.recording.buffers[b];
      if (!buffer.is_fixed) {
        names_[b] = {0, buffer.bytes};
      } else if (plan.constants->weights.contains(buffer.storage)) {
        names_[b] = {2 + buffer.storage->version(), reinterpret_cast<std::uintptr_t>(buffer.storage)};
      } else {
        names_[b] = {1, unique_number()};
      }
    }
  }

  void add(const Step& step) {
    text_ = step.work ? step.work->identity() : std::string();
    if (step.work && text_.empty()) put(unique_number());
    text_ += setting_;
    if (step.loop) {
      put(step.loop->definition);
      put(step.loop->signature);
      put(step.loop->reduced.value_or(~DimMask{0}));
      for (const Place& place : step.loop->arguments) add(place);
      for (const Place& place : step.loop->outputs) add(place);
    }
    for (const Place& place : step.operands) add(place);
    for_each_place(step, [&](const Place& place) {
      if (!place.is_written) return;
      text_ += '+';
      const cache::Key key = cache::hash(text_);
      names_[place.buffer] = {key.high, key.low};
    });
  }

  auto of(int buffer) const { return names_[buffer]; }

 private:
  static std::uint64_t unique_number() {
    static constinit std::atomic<std::uint64_t> next{0};
    return next++;
  }

  template <class T>
  void put(const T& value) {
    text_.append(reinterpret_cast<const char*>(&value), sizeof(T));  // NOLINT(bugprone-sizeof-expression)
  }

  void add(const Place& place) {
    if (place.buffer != no_buffer) put(names_[place.buffer]);
    put(place.dtype);
    put(place.offset);
    put(place.shape.size());
    for (int d = 0; d < place.shape.size(); ++d) put(std::array{place.shape[d], place.strides[d]});
  }

  std::vector<ConstantName> names_;
  /// What a result depends on besides its steps. Those of a dry run have no values, and no real run may find
  /// them.
  std::string setting_;
  std::string text_;
};

/// A template is only presumed to, and would pack every weight again for each size.
bool checks_its_data(const Step& step) { return step.loop && step.reach != launch::Reach::operands; }

/// Runs the steps that check their data, and those that the wanted buffers need, which have their memory in
/// `plan`.
void compute(const Plan& plan, std::vector<Step> steps, std::vector<bool> wanted,
             const std::vector<bool>& is_used) {
  Plan work = plan;
  work.steps() = std::move(steps);
  for (auto step = work.steps().rbegin(); step != work.steps().rend(); ++step) {
    bool is_needed = checks_its_data(*step);
    for_each_place(*step, [&](const Place& place) { is_needed |= place.is_written && wanted[place.buffer]; });
    if (!is_needed) *step = {};
    for_each_place(*step, [&](const Place& place) { wanted[place.buffer] = true; });
  }
  work.rebuild();
  place_apart(work);
  for (const MissingKernel& missing : load_kernels(work)) std::rethrow_exception(missing.error);
  work.after_step = [&](const Step& step) {
    for_each_place(step, [&](const Place& place) {
      const Buffer& buffer = plan.buffer(place);
      if (buffer.is_fixed && !is_used[place.buffer] && plan.constants->on_spent)
        plan.constants->on_spent(*buffer.storage);
    });
  };
  run_plan(work, {});
  // Other streams will read them, and an error in the data must come now.
  backend::current_stream(plan.device()).synchronize();
}

}  // namespace

void compute_constants(Plan& plan) {
  const ConstantPart part(plan);
  Naming names(plan);
  std::vector<Step> taken;
  std::vector<bool> is_used(part.buffers.size());
  for (int i = 0; i < plan.step_count(); ++i) {
    Step& step = plan.steps()[i];
    if (part.steps[i]) {
      names.add(step);
      plan.changed([&] { return fmt::format("computed [{}] once", name_of(step)); });
      taken.push_back(std::exchange(step, {}));
    }
    for_each_place(step, [&](const Place& place) { is_used[place.buffer] = true; });
  }
  plan.rebuild();

  std::vector<std::shared_ptr<const Tensor>> values(is_used.size());
  std::vector<bool> is_new(is_used.size());
  for (int b = 0; b < static_cast<int>(is_used.size()); ++b) {
    const Buffer& buffer = plan.recording.buffers[b];
    if (!is_used[b] || !part.buffers[b] || buffer.is_visible) continue;
    values[b] = find_constant(names.of(b));
    if (values[b]) continue;
    is_new[b] = true;
    values[b] = std::make_shared<const Tensor>(allocate("constants", buffer.bytes, uint8, plan.device()));
    plan.recording.set_memory(b, *values[b]);
  }
  if (std::find(is_new.begin(), is_new.end(), true) != is_new.end() ||
      std::any_of(taken.begin(), taken.end(), checks_its_data)) {
    compute(plan, std::move(taken), is_new, is_used);
  }
  for (int b = 0; b < static_cast<int>(values.size()); ++b) {
    if (!values[b]) continue;
    if (is_new[b]) values[b] = list_constant(names.of(b), values[b]);
    plan.recording.set_memory(b, *values[b]);
    plan.held_constants.push_back(values[b]);
  }
}

}  // namespace kiln::schedule
