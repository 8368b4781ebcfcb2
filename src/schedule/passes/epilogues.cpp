// Runs the map that follows a product or a convolution on each block of its result, while the block is still
// in the CPU's cache. On a GPU, where libraries compute those, a bias moves into the product.

#include <algorithm>

#include "launch/steps/product_work.h"
#include "schedule/loops.h"
#include "schedule/order.h"
#include "schedule/passes.h"
#include "schedule/places.h"

namespace kiln::schedule {
namespace {

/// The one operand by which the map reads the result; null if it uses that in any other way.
const Place* reading_of(const Loop& loop, const Place& result) {
  const auto touches = [&](const Place& place) { return overlap(place, result); };
  const auto read = std::find_if(loop.arguments.begin(), loop.arguments.end(), touches);
  if (read == loop.arguments.end() || read->role != Role::input) return nullptr;
  bool is_alone = true;
  for_each_operand(loop, [&](const Place& place) {
    is_alone &= !touches(place) || (place.role != Role::table && same_elements(place, *read));
  });
  return is_alone ? &*read : nullptr;
}

bool runs_along_rows(const Loop& matrix) {
  bool is_plain = true;
  for_each_operand(matrix, [&](const Place& place) {
    is_plain &= !place.moves() || place.strides[1] == 0 || place.strides[1] == 1;
  });
  return is_plain;
}

/// Lets the work write into the map's output, which the map then updates in place.
void share_memory(Step& step, int finished) {
  Place& result = step.operands[finished];
  Loop& loop = *step.loop;
  const auto touches_result = [&](const Place& place) { return overlap(place, result); };
  if (std::any_of(loop.outputs.begin(), loop.outputs.end(), touches_result)) return;
  const Place& read = *std::find_if(loop.arguments.begin(), loop.arguments.end(), touches_result);
  for (const Place& output : loop.outputs) {
    const auto touches_output = [&](const Place& place) { return overlap(place, output); };
    if (output.dtype != read.dtype || output.strides != read.strides ||
        std::any_of(loop.arguments.begin(), loop.arguments.end(), touches_output))
      continue;
    for (Place& argument : loop.arguments) {
      if (!touches_result(argument)) continue;
      argument.buffer = output.buffer;
      argument.offset = output.offset;
    }
    result.buffer = output.buffer;
    result.offset = output.offset;
    return;
  }
}

/// Makes a loop that only adds a row to the result the product's addend. A half type's sum would lose a
/// rounding.
bool take_as_bias(Step& step) {
  using launch::ProductWork;
  const auto* product = dynamic_cast<const ProductWork*>(step.work.get());
  const Loop& loop = *step.loop;
  if (product == nullptr || loop.is_joined || full_name(*loop.definition) != "add" ||
      loop.arguments.size() != 2 || product->product.beta.to<double>() != 0 ||
      product->product.alpha.to<double>() != 1)
    return false;
  Place& result = step.operands[ProductWork::out];
  const bool is_first = overlap(loop.arguments[0], result);
  Place bias = loop.arguments[is_first ? 1 : 0];
  const Place& output = loop.outputs[0];
  if ((result.dtype != float32 && result.dtype != float64) || bias.role != Role::input ||
      bias.dtype != result.dtype || bias.strides != Dims{0, 1} || overlap(bias, output) ||
      overlap(bias, result) || output.dtype != result.dtype ||
      output.strides != loop.arguments[is_first ? 0 : 1].strides || output.offset != 0)
    return false;
  bias.shape = loop.shape[1];
  bias.strides = 1;
  auto changed = std::make_shared<ProductWork>(*product);
  changed->product.addend = {.columns = loop.shape[1], .column_stride = 1};
  changed->product.beta = 1;
  step.operands[ProductWork::addend] = bias;
  result.buffer = output.buffer;
  result.offset = 0;
  step.work = std::move(changed);
  step.loop.reset();
  return true;
}

class Epilogues {
 public:
  explicit Epilogues(Plan& plan) : plan_(plan), order_(plan) {}

  void attach_to(int producer) {
    const Step& step = plan_.steps()[producer];
    const auto finished = step.work && !step.loop ? step.work->finished(step.operands) : std::nullopt;
    if (!finished || step.operands[finished->operand].buffer == no_buffer) return;
    const std::vector<int> readers = order_.readers(step.operands[finished->operand], producer);
    if (readers.empty() || !may_join(plan_, plan_.steps()[readers[0]]) ||
        plan_.steps()[readers[0]].loop->reduced)
      return;
    const std::string names =
        plan_.explains ? fmt::format("[{}] into [{}]", name_of(plan_.steps()[readers[0]]), name_of(step))
                       : "";
    const std::string_view obstacle = attach(producer, readers[0], *finished);
    if (obstacle.empty()) return plan_.changed([&] { return "moved " + names; });
    plan_.note([&] { return fmt::format("did not move {}: {}", names, obstacle); });
  }

 private:
  std::string_view attach(int producer, int consumer, const launch::Work::Finished& finished) {
    Step& work = plan_.steps()[producer];
    Step& map = plan_.steps()[consumer];
    const Place result = work.operands[finished.operand];
    if (map.reach != launch::Reach::operands) return "it checks its data";
    const Place* read = reading_of(*map.loop, result);
    std::optional<Loop> matrix =
        read != nullptr ? as_matrix(*map.loop, *read, result, finished.columns) : std::nullopt;
    if (!matrix || !runs_along_rows(*matrix)) return "its operands are not rows and columns of the result";
    for (const Place& output : matrix->outputs) {
      const auto is_input = [&](const Place& place) { return place.is_read() && overlap(place, output); };
      if (std::any_of(work.operands.begin(), work.operands.end(), is_input))
        return "it overwrites an operand";
    }
    const bool rises = order_.commutes(map, producer, consumer);
    if (!rises && !order_.commutes(work, producer, consumer))
      return "the steps between them use their operands, or are too many";

    Step joined = work;
    joined.loop = std::move(matrix);
    const bool is_last_use = order_.is_only_for(result, producer, {consumer});
    if (plan_.is_for_gpu()) {
      if (!is_last_use || !take_as_bias(joined)) return "a GPU's library takes only a bias";
    } else if (is_last_use) {
      share_memory(joined, finished.operand);
    }
    work = map = {};
    (rises ? work : map) = std::move(joined);
    order_.update(rises ? producer : consumer);
    return {};
  }

  Plan& plan_;
  Order order_;
};

}  // namespace

void attach_epilogues(Plan& plan) {
  Epilogues epilogues(plan);
  // From the end, so that a map of two results goes to the later one, which then need not move.
  for (int i = plan.step_count() - 1; i >= 0; --i) epilogues.attach_to(i);
  plan.rebuild();
}

}  // namespace kiln::schedule
