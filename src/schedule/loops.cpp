#include "schedule/loops.h"

#include <algorithm>

#include "launch/steps/joined.h"
#include "launch/steps/traits.h"
#include "ops/tensor/copies.h"
#include "schedule/places.h"

namespace kiln::schedule {
namespace {

/// More pointers than this no longer fit a CPU's registers, even with some spilled.
constexpr int max_joined_operands = 16;

const launch::Traits& traits_of(const Part& part) {
  return launch::traits_of(*part.definition, part.signature);
}

bool is_same_argument(const Place& a, const Place& b) {
  // Two numbers that happen to be equal may differ at the next size, which would then need another kernel.
  return a.role == b.role && a.role != Role::number && same_elements(a, b);
}

template <class Visit>
void for_each_source(Loop& loop, const Visit& visit) {
  for (Part& part : loop.parts) std::for_each(part.arguments.begin(), part.arguments.end(), visit);
  std::for_each(loop.results.begin(), loop.results.end(), visit);
}

/// Keeps the marked items, and returns each one's new position.
template <class T>
std::vector<int> keep_marked(std::vector<T>& items, const std::vector<bool>& marks) {
  std::vector<int> positions(items.size());
  std::size_t kept = 0;
  for (std::size_t i = 0; i < items.size(); ++i) {
    positions[i] = static_cast<int>(kept);
    if (marks[i] && kept++ != i) items[kept - 1] = std::move(items[i]);
  }
  items.resize(kept);
  return positions;
}

void prune(Loop& loop) {
  std::vector<bool> parts(loop.parts.size());
  std::vector<bool> arguments(loop.arguments.size());
  const auto mark = [&](const Source& source) {
    (source.part == Source::no_part ? arguments[source.index] : parts[source.part]) = true;
  };
  std::for_each(loop.results.begin(), loop.results.end(), mark);
  for (std::size_t i = parts.size(); i-- > 0;) {
    if (!parts[i] && !traits_of(loop.parts[i]).may_fault) continue;
    parts[i] = true;
    std::for_each(loop.parts[i].arguments.begin(), loop.parts[i].arguments.end(), mark);
  }
  const std::vector<int> new_parts = keep_marked(loop.parts, parts);
  const std::vector<int> new_arguments = keep_marked(loop.arguments, arguments);
  for_each_source(loop, [&](Source& source) {
    source = source.part == Source::no_part ? Source{source.part, new_arguments[source.index]}
                                            : Source{new_parts[source.part], source.index};
  });
}

/// Whether the value is bits that are copied from memory as they are.
bool is_raw_copy(const Loop& loop, Source source) {
  while (source.part != Source::no_part && traits_of(loop.parts[source.part]).moves_bits)
    source = loop.parts[source.part].arguments[0];
  return source.part == Source::no_part;
}

}  // namespace

bool may_join(const Plan& plan, const Step& step) {
  if (!step.is_loop()) return false;
  const Loop& loop = *step.loop;
  if (loop.is_serial || loop.shape.size() > max_rank || product(loop.shape) == 0) return false;
  if (!loop.is_joined && (!traits_of(loop.parts[0]).is_joinable || plan.apart.contains(loop.parts[0].step)))
    return false;
  return loop.reduced || std::all_of(loop.outputs.begin(), loop.outputs.end(), never_repeats);
}

bool is_copy(const Step& step) {
  return step.is_loop() && !step.loop->is_joined && step.loop->definition == &ops::copy_definition &&
         step.loop->arguments[0].role == Role::input &&
         step.loop->arguments[0].dtype == step.loop->outputs[0].dtype;
}

int cost_of(const Loop& loop) {
  int cost = 0;
  for (const Part& part : loop.parts) cost += traits_of(part).cost;
  return cost;
}

int tensor_inputs(const Loop& loop) {
  return static_cast<int>(std::count_if(loop.arguments.begin(), loop.arguments.end(),
                                        [](const Place& place) { return place.buffer != no_buffer; }));
}

Loop join(const Loop& first, const Loop& second) {
  Loop whole = first;
  whole.is_joined = true;
  whole.reduced = first.reduced ? first.reduced : second.reduced;
  std::vector<Source> given;
  for (const Place& argument : second.arguments) {
    const auto made = std::find_if(first.outputs.begin(), first.outputs.end(), [&](const Place& output) {
      return argument.role == Role::input && same_elements(output, argument);
    });
    if (made != first.outputs.end()) {
      given.push_back(first.results[made - first.outputs.begin()]);
      continue;
    }
    const auto known = std::find_if(whole.arguments.begin(), whole.arguments.end(),
                                    [&](const Place& other) { return is_same_argument(other, argument); });
    given.push_back({Source::no_part, static_cast<int>(known - whole.arguments.begin())});
    if (known == whole.arguments.end()) whole.arguments.push_back(argument);
  }
  const auto moved = [&](const Source& source) {
    return source.part == Source::no_part
               ? given[source.index]
               : Source{source.part + static_cast<int>(first.parts.size()), source.index};
  };
  for (Part part : second.parts) {
    std::transform(part.arguments.begin(), part.arguments.end(), part.arguments.begin(), moved);
    whole.parts.push_back(std::move(part));
  }
  for (std::size_t i = 0; i < second.outputs.size(); ++i) {
    const auto earlier = std::find_if(whole.outputs.begin(), whole.outputs.end(), [&](const Place& output) {
      return same_elements(output, second.outputs[i]);
    });
    if (earlier != whole.outputs.end()) {
      whole.results.erase(whole.results.begin() + (earlier - whole.outputs.begin()));
      whole.outputs.erase(earlier);
    }
    whole.outputs.push_back(second.outputs[i]);
    whole.results.push_back(moved(second.results[i]));
  }
  prune(whole);
  return whole;
}

void drop_output(Loop& loop, std::size_t output) {
  loop.is_joined = true;
  loop.outputs.erase(loop.outputs.begin() + static_cast<std::ptrdiff_t>(output));
  loop.results.erase(loop.results.begin() + static_cast<std::ptrdiff_t>(output));
  prune(loop);
}

std::string_view obstacle_in(const Loop& loop) {
  int moving = 0;
  for_each_operand(loop, [&](const Place& place) { moving += place.moves() ? 1 : 0; });
  if (loop.parts.size() > launch::max_parts || moving > max_joined_operands ||
      loop.arguments.size() + loop.outputs.size() > launch::Signature::max_slots)
    return "the kernel would be too large";

  std::string_view checker;
  int reductions = 0;
  for (const Part& part : loop.parts) {
    const launch::Traits& traits = traits_of(part);
    reductions += traits.reduces ? 1 : 0;
    if (!traits.may_fault) continue;
    if (loop.reduced || (!checker.empty() && checker != part.definition->name))
      return "an error in the data could not be traced to its operation";
    checker = part.definition->name;
  }
  if (reductions != (loop.reduced ? 1 : 0)) return "a kernel has one reduction";

  for (std::size_t i = 0; i < loop.outputs.size(); ++i) {
    const Place& output = loop.outputs[i];
    if (loop.is_joined && is_raw_copy(loop, loop.results[i]))
      return "a copy of a half type must keep its bits";
    const auto collides = [&](const Place& other) {
      return overlap(output, other) &&
             (loop.reduced || other.role != Role::input || !same_elements(output, other));
    };
    if (std::any_of(loop.arguments.begin(), loop.arguments.end(), collides) ||
        std::any_of(loop.outputs.begin(), loop.outputs.begin() + static_cast<std::ptrdiff_t>(i), collides))
      return "it would write elements that it uses at other positions";
  }
  return {};
}

std::optional<Loop> as_matrix(const Loop& loop, const Place& matrix, const Place& dense,
                              std::int64_t columns) {
  const std::int64_t count = product(dense.shape);
  if (loop.reduced || count == 0 || product(loop.shape) != count || !never_repeats(matrix))
    return std::nullopt;
  Place flat = dense;
  flat.shape = {count / columns, columns};
  flat.strides = {columns, 1};
  const std::optional<Mapping> mapping = Mapping::find(matrix, loop, flat);
  if (!mapping || mapping->splits()) return std::nullopt;
  return mapping->carry(loop);
}

}  // namespace kiln::schedule
