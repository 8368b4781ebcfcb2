// Removes copies. Either the steps that read a copy read its source instead, or those that compute its source
// write where the copy would have, as into a part of the result of `cat`.

#include <algorithm>

#include "schedule/loops.h"
#include "schedule/order.h"
#include "schedule/passes.h"
#include "schedule/places.h"
#include "schedule/restride.h"

namespace kiln::schedule {
namespace {

using Rewrites = std::vector<std::pair<int, Step>>;

bool writes_to(const Step& step, const Place& place) {
  bool found = false;
  for_each_place(step, [&](const Place& each) { found |= each.is_written && overlap(each, place); });
  return found;
}

std::optional<Rewrites> read_the_source(const Plan& plan, const Order& order, int copy) {
  const Place& source = plan.steps()[copy].loop->arguments[0];
  const Place& target = plan.steps()[copy].loop->outputs[0];
  if (!plan.is_temporary(target) || source.buffer == target.buffer) return std::nullopt;
  Rewrites rewrites;
  for (const int reader : order.readers(target, copy)) {
    if (order.is_written_between(source, copy, reader + 1) ||
        order.is_written_between(target, copy, reader + 1))
      return std::nullopt;
    std::optional<Step> step = restrided(plan.steps()[reader], target, source, false, Restride::exactly);
    if (!step) return std::nullopt;
    rewrites.emplace_back(reader, std::move(*step));
  }
  return rewrites;
}

std::optional<Rewrites> write_the_target(const Plan& plan, const Order& order, int copy) {
  const Place& source = plan.steps()[copy].loop->arguments[0];
  const Place& target = plan.steps()[copy].loop->outputs[0];
  if (!plan.is_temporary(source) || source.buffer == target.buffer || !never_repeats(source) ||
      !covers(source, plan.buffer(source)))
    return std::nullopt;
  const std::vector<int>& users = order.users(source.buffer);
  const int first = users.front();
  if (copy - first > max_distance || order.is_used_between(target, first - 1, copy) ||
      order.is_written_between(target, copy, users.back() + 1) ||
      (!plan.is_temporary(target) && order.may_stop_between(first - 1, copy)))
    return std::nullopt;
  Rewrites rewrites;
  for (const int user : users) {
    if (user == copy || plan.steps()[user].is_removed()) continue;
    if (user > copy && writes_to(plan.steps()[user], source)) return std::nullopt;
    std::optional<Step> step = restrided(plan.steps()[user], source, target, true, Restride::exactly);
    if (!step) return std::nullopt;
    rewrites.emplace_back(user, std::move(*step));
  }
  return rewrites;
}

}  // namespace

void avoid_copies(Plan& plan) {
  Order order(plan);
  for (int i = 0; i < plan.step_count(); ++i) {
    const Step& step = plan.steps()[i];
    if (!is_copy(step) || step.loop->shape.size() > max_rank || !never_repeats(step.loop->outputs[0]))
      continue;
    std::optional<Rewrites> rewrites = read_the_source(plan, order, i);
    const bool is_read = rewrites.has_value();
    if (!is_read) rewrites = write_the_target(plan, order, i);
    if (!rewrites) continue;
    plan.changed([&] {
      std::string names;
      for (const auto& each : *rewrites) names += fmt::format(" [{}]", name_of(each.second));
      return fmt::format("dropped a copy of {}, whose {} these now use:{}", to_string(step.loop->shape),
                         is_read ? "source" : "target", names);
    });
    plan.steps()[i] = {};
    for (auto& [position, rewritten] : *rewrites) {
      plan.steps()[position] = std::move(rewritten);
      order.update(position);
    }
  }
  plan.rebuild();
}

}  // namespace kiln::schedule
