// Moves the map that computes the input of a row kernel, such as the sum before a layer norm, into that
// kernel.

#include <algorithm>

#include "schedule/loops.h"
#include "schedule/order.h"
#include "schedule/passes.h"
#include "schedule/places.h"

namespace kiln::schedule {
namespace {

/// A row kernel has a few arguments of its own.
constexpr std::size_t max_prologue_operands = 16;

std::string_view attach_prologue(Plan& plan, Order& order, int producer, int consumer,
                                 const launch::Work::Finished& begun) {
  Step& map = plan.steps()[producer];
  Step& work = plan.steps()[consumer];
  const Place& input = work.operands[begun.operand];
  const std::vector<Place>& outputs = map.loop->outputs;
  const auto made =
      std::find_if(outputs.begin(), outputs.end(), [&](const Place& each) { return overlap(each, input); });
  std::optional<Loop> matrix = as_matrix(*map.loop, *made, input, begun.columns);
  if (!matrix) return "its operands are not rows and columns of the input";
  if (map.reach != launch::Reach::operands) return "it checks its data";
  if (matrix->arguments.size() + outputs.size() > max_prologue_operands)
    return "the kernel would be too large";
  bool is_apart = true;
  for_each_operand(*matrix, [&](const Place& place) {
    for (const Place& other : work.operands)
      is_apart &= &other == &input || !(place.is_written || other.is_written) || !overlap(place, other);
  });
  if (!is_apart) return "they write each other's operands";
  const bool sinks = order.commutes(map, producer, consumer);
  if (!sinks && !order.commutes(work, producer, consumer))
    return "the steps between them use their operands, or are too many";

  // The first output is the row, which is not stored, so one that others read is there twice.
  const std::ptrdiff_t index = made - outputs.begin();
  Loop& loop = *matrix;
  loop.is_joined = true;
  loop.results.insert(loop.results.begin(), Source(loop.results[index]));
  loop.outputs.insert(loop.outputs.begin(),
                      Place{.role = Role::output, .dtype = input.dtype, .is_absent = true});
  if (order.is_only_for(*made, producer, {consumer})) drop_output(loop, index + 1);
  if (const std::string_view obstacle = obstacle_in(loop); !obstacle.empty()) return obstacle;

  Step joined = work;
  joined.operands[begun.operand] = {.is_absent = true};
  joined.loop = std::move(loop);
  joined.loop_is_prologue = true;
  map = work = {};
  (sinks ? work : map) = std::move(joined);
  order.update(sinks ? consumer : producer);
  return {};
}

}  // namespace

void attach_prologues(Plan& plan) {
  Order order(plan);
  for (int i = 0; i < plan.step_count(); ++i) {
    const Step& step = plan.steps()[i];
    const auto begun = step.work && !step.loop ? step.work->begun(step.operands) : std::nullopt;
    const int producer = begun ? order.last_writer(step.operands[begun->operand], i) : no_step;
    if (producer == no_step || !may_join(plan, plan.steps()[producer]) ||
        plan.steps()[producer].loop->reduced)
      continue;
    const std::string names =
        plan.explains ? fmt::format("[{}] into [{}]", name_of(plan.steps()[producer]), name_of(step)) : "";
    const std::string_view obstacle = attach_prologue(plan, order, producer, i, *begun);
    if (obstacle.empty()) {
      plan.changed([&] { return "moved " + names; });
    } else {
      plan.note([&] { return fmt::format("did not move {}: {}", names, obstacle); });
    }
  }
  plan.rebuild();
}

}  // namespace kiln::schedule
