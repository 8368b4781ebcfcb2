// On a GPU, where a launch costs more than a small step does, joins steps that have nothing else to gain from
// it: those on single numbers, such as a cache's counters, and neighbouring copies, such as those of a `cat`.

#include <algorithm>

#include "ops/tensor/copy_all.h"
#include "schedule/loops.h"
#include "schedule/merge.h"
#include "schedule/passes.h"
#include "schedule/places.h"
#include "templates/arguments/copies.h"

namespace kiln::schedule {
namespace {

/// Its operands are each copy's source and then its target.
class CopiesWork final : public launch::Work {
 public:
  std::string name() const override { return "copy.all"; }

  void run(std::span<const Tensor> tensors) const override {
    std::vector<ops::CopyPair> pairs;
    for (std::size_t i = 0; i < tensors.size(); i += 2) pairs.push_back({tensors[i + 1], tensors[i]});
    ops::copy_all(pairs);
  }
};

bool may_add_copy(const std::vector<Place>& operands, const Step& step) {
  if (!is_copy(step) || step.is_general || operands.size() == 2 * std::size_t{templates::max_copies})
    return false;
  const Place& source = step.loop->arguments[0];
  const Place& target = step.loop->outputs[0];
  return never_repeats(target) && !overlap(source, target) &&
         std::none_of(operands.begin(), operands.end(), [&](const Place& other) {
           return overlap(other, target) || (other.is_written && overlap(other, source));
         });
}

void join_copies(Plan& plan) {
  std::vector<Step>& steps = plan.steps();
  for (auto first = steps.begin(); first != steps.end();) {
    std::vector<Place> operands;
    auto last = first;
    for (; last != steps.end() && may_add_copy(operands, *last); ++last)
      operands.insert(operands.end(), {last->loop->arguments[0], last->loop->outputs[0]});
    if (last - first > 1) {
      plan.changed([&] { return fmt::format("joined {} copies", last - first); });
      *first = {.work = std::make_shared<CopiesWork>(),
                .operands = std::move(operands),
                .id = first->id,
                .origin = first->origin};
      std::fill(first + 1, last, Step{});
    }
    first = std::max(last, first + 1);
  }
  plan.rebuild();
}

void join_single_numbers(Plan& plan) {
  Merger merger(plan);
  int previous = no_step;
  for (int i = 0; i < plan.step_count(); ++i) {
    const Step& step = plan.steps()[i];
    if (may_join(plan, step) && is_on_single_numbers(step))
      previous = previous == no_step ? i : merger.absorb_single_numbers(previous, i);
  }
  plan.rebuild();
}

}  // namespace

void save_launches(Plan& plan) {
  if (!plan.device().is_cuda()) return;
  join_single_numbers(plan);
  join_copies(plan);
}

}  // namespace kiln::schedule
