#include "schedule/merge.h"

#include <algorithm>

#include "schedule/loops.h"
#include "schedule/places.h"

namespace kiln::schedule {
namespace {

using launch::Reach;

/// A conversion, a negation or a scaling costs less than reading its result.
bool is_cheap(const Loop& loop) { return cost_of(loop) <= 2 && tensor_inputs(loop) <= 1; }

const Place* output_holding(const Loop& loop, const Place& read) {
  const auto found = std::find_if(loop.outputs.begin(), loop.outputs.end(),
                                  [&](const Place& output) { return overlap(output, read); });
  return found != loop.outputs.end() ? &*found : nullptr;
}

bool has_output(const Loop& loop, const Place& place) {
  return std::any_of(loop.outputs.begin(), loop.outputs.end(),
                     [&](const Place& output) { return same_elements(output, place); });
}

void drop_output_at(Loop& loop, const Place& place) {
  for (std::size_t i = loop.outputs.size(); i-- > 0;) {
    if (same_elements(loop.outputs[i], place)) drop_output(loop, i);
  }
}

/// Whether `second` reads the output at other positions than those that `first` computes it at.
bool reads_elsewhere(const Loop& second, const Place& whole, const Place& carried) {
  return std::any_of(second.arguments.begin(), second.arguments.end(), [&](const Place& argument) {
    return overlap(argument, whole) && !(argument.role == Role::input && same_elements(argument, carried));
  });
}

bool share_a_tensor(const Loop& a, const Loop& b) {
  bool found = false;
  for_each_operand(a, [&](const Place& x) {
    if (x.buffer == no_buffer || x.role == Role::table || element_count(x) != product(a.shape)) return;
    for_each_operand(b, [&](const Place& y) { found |= y.buffer == x.buffer && y.strides == x.strides; });
  });
  return found;
}

}  // namespace

int Merger::absorb_producers(int consumer) {
  for (std::size_t i = 0; i < plan_.steps()[consumer].loop->arguments.size(); ++i) {
    const Place read = plan_.steps()[consumer].loop->arguments[i];
    const int producer = read.role == Role::input ? order_.last_writer(read, consumer) : no_step;
    if (producer == no_step || !may_join(plan_, plan_.steps()[producer]) ||
        plan_.steps()[producer].loop->reduced)
      continue;
    const std::string names = names_of(producer, consumer);
    const Outcome outcome = absorb(producer, consumer, read);
    consumer = report(consumer, outcome, names);
    // The arguments are other ones now.
    if (outcome.position != no_step) i = static_cast<std::size_t>(-1);
  }
  return consumer;
}

int Merger::absorb_reduction(int consumer) {
  const Loop& after = *plan_.steps()[consumer].loop;
  for (const Place& read : after.arguments) {
    const int producer = read.role == Role::input ? order_.last_writer(read, consumer) : no_step;
    if (producer == no_step || !may_join(plan_, plan_.steps()[producer])) continue;
    const Loop& reduction = *plan_.steps()[producer].loop;
    const Place* totals = output_holding(reduction, read);
    if (!reduction.reduced || !never_repeats(read) || element_count(*totals) != product(after.shape))
      continue;
    const std::optional<Mapping> mapping = Mapping::find(read, after, *totals);
    // Each result of the kernel must come from the totals.
    if (!mapping || after.outputs.size() != 1) continue;
    Loop first = reduction;
    mapping->split(first);
    const std::string names = names_of(producer, consumer);
    const Outcome outcome = replace_both(producer, consumer, first, mapping->carry(after));
    report(consumer, outcome, names);
    if (outcome.position != no_step) return outcome.position;
  }
  return consumer;
}

int Merger::absorb_sibling(int consumer) {
  constexpr int reach = 4;
  const Loop& second = *plan_.steps()[consumer].loop;
  for (int other = consumer - 1, seen = 0; other >= std::max(consumer - max_distance, 0) && seen < reach;
       --other) {
    const Step& step = plan_.steps()[other];
    seen += step.is_removed() ? 0 : 1;
    if (!step.is_loop() || step.loop->reduced || step.loop->shape != second.shape || !may_join(plan_, step) ||
        !share_a_tensor(*step.loop, second))
      continue;
    const std::string names = names_of(other, consumer);
    const Outcome outcome = replace_both(other, consumer, *step.loop, second);
    if (outcome.position != no_step) return report(consumer, outcome, names);
  }
  return consumer;
}

int Merger::absorb_single_numbers(int other, int consumer) {
  const auto with_no_dims = [&](int step) {
    Loop loop = *plan_.steps()[step].loop;
    loop.shape = {};
    for_each_operand(loop, [](Place& place) {
      if (place.moves()) place.shape = place.strides = {};
    });
    return loop;
  };
  const std::string names = names_of(other, consumer);
  return report(consumer, replace_both(other, consumer, with_no_dims(other), with_no_dims(consumer)), names);
}

Merger::Outcome Merger::absorb(int producer, int consumer, const Place& read) {
  const Loop& made = *plan_.steps()[producer].loop;
  const std::optional<Mapping> mapping = Mapping::find(*output_holding(made, read), made, read);
  if (!mapping)
    return {.obstacle = "it reads a view that strides cannot follow, or more than that step wrote"};
  Loop second = *plan_.steps()[consumer].loop;
  mapping->split(second);
  const Loop first = mapping->carry(made);
  if (product(second.shape) > element_count(read) && !is_cheap(made))
    return {.obstacle = "it would compute each element many times"};
  // Storing a cheap result for its other readers would keep each of them from joining this loop's.
  if (is_cheap(made) && !order_.is_only_for(made.outputs[0], producer, {consumer}) &&
      is_worth_computing_again(producer)) {
    if (const Outcome again = compute_again(producer, consumer, first, second); again.position != no_step)
      return again;
  }
  const Outcome outcome = replace_both(producer, consumer, first, second);
  if (outcome.position != no_step || !is_worth_computing_again(producer)) return outcome;
  return compute_again(producer, consumer, first, second);
}

Merger::Outcome Merger::replace_both(int producer, int consumer, const Loop& first, const Loop& second) {
  Step& earlier = plan_.steps()[producer];
  Step& later = plan_.steps()[consumer];
  const Loop& made = *earlier.loop;
  // Whether the joined loop visits each of the producer's positions once.
  const bool is_whole = first.reduced || (!second.reduced && product(first.shape) == product(made.shape) &&
                                          never_repeats(first.outputs[0]));
  if (earlier.reach != Reach::operands && (!is_whole || order_.writes_visible(later)))
    return {.obstacle = "its checks must all run first"};
  if (later.reach != Reach::operands && order_.writes_visible(earlier))
    return {.obstacle = "its checks must not come before an earlier write"};

  Loop whole = join(first, second);
  for (std::size_t i = 0; i < made.outputs.size(); ++i) {
    if (reads_elsewhere(second, made.outputs[i], first.outputs[i]))
      return {.obstacle = "it reads the result at more than one position"};
    if (!order_.is_only_for(made.outputs[i], producer, {consumer})) {
      if (!is_whole) return {.obstacle = "other steps need the result too"};
    } else if (!has_output(second, first.outputs[i])) {
      drop_output_at(whole, first.outputs[i]);
    }
  }
  if (const std::string_view obstacle = obstacle_in(whole); !obstacle.empty()) return {.obstacle = obstacle};

  const bool sinks = order_.commutes(earlier, producer, consumer);
  if (!sinks && !order_.commutes(later, producer, consumer))
    return {.obstacle = "the steps between them use their operands, or are too many"};
  const Step& checker = later.reach != Reach::operands ? later : earlier;
  Step joined{.loop = std::move(whole),
              .reach = checker.reach,
              .is_general = earlier.is_general || later.is_general,
              .id = checker.id,
              .origin = checker.origin};
  earlier = later = {};
  (sinks ? later : earlier) = std::move(joined);
  return {sinks ? consumer : producer};
}

bool Merger::is_worth_computing_again(int producer) const {
  const Step& step = plan_.steps()[producer];
  const Loop& made = *step.loop;
  if (step.reach != Reach::operands || made.outputs.size() != 1 || !plan_.is_temporary(made.outputs[0]))
    return false;
  std::int64_t reads = 0;
  for (const int reader : order_.readers(made.outputs[0], producer)) {
    if (!may_join(plan_, plan_.steps()[reader]) || reader - producer > max_distance) return false;
    for (const Place& argument : plan_.steps()[reader].loop->arguments)
      reads += overlap(argument, made.outputs[0]) ? product(argument.shape) : 0;
  }
  return is_cheap(made) || reads <= product(made.shape);
}

Merger::Outcome Merger::compute_again(int producer, int consumer, Loop first, const Loop& second) {
  const Loop& made = *plan_.steps()[producer].loop;
  for (const Place& argument : made.arguments) {
    if (order_.is_written_between(argument, producer - 1, consumer))
      return {.obstacle = "its arguments change before it is needed"};
  }
  Loop whole = join(first, second);
  if (!has_output(second, first.outputs[0])) drop_output_at(whole, first.outputs[0]);
  if (const std::string_view obstacle = obstacle_in(whole); !obstacle.empty()) return {.obstacle = obstacle};
  plan_.steps()[consumer].loop = std::move(whole);
  return {consumer};
}

std::string Merger::names_of(int producer, int consumer) const {
  if (!plan_.explains) return {};
  return fmt::format("[{}] and [{}]", name_of(plan_.steps()[producer]), name_of(plan_.steps()[consumer]));
}

int Merger::report(int consumer, const Outcome& outcome, const std::string& names) {
  if (outcome.position == no_step) {
    plan_.note([&] { return fmt::format("did not join {}: {}", names, outcome.obstacle); });
    return consumer;
  }
  order_.update(outcome.position);
  plan_.changed([&] { return "joined " + names; });
  return outcome.position;
}

void Merger::finish() {
  for (int i = plan_.step_count() - 1; i >= 0; --i) {
    Step& step = plan_.steps()[i];
    if (!may_join(plan_, step)) continue;
    Loop& loop = *step.loop;
    const auto is_unread = [&](const Place& output) { return order_.is_only_for(output, i, {}); };
    if (step.reach == Reach::operands && std::all_of(loop.outputs.begin(), loop.outputs.end(), is_unread)) {
      step = {};
      continue;
    }
    for (std::size_t k = loop.outputs.size(); loop.is_joined && k-- > 0;) {
      if (loop.outputs.size() > 1 && is_unread(loop.outputs[k])) drop_output(loop, k);
    }
  }
  plan_.rebuild();
}

}  // namespace kiln::schedule
