#include "schedule/order.h"

#include <algorithm>

#include "schedule/places.h"

namespace kiln::schedule {
namespace {

using launch::Reach;

template <class Test>
bool any_place(const Step& step, const Test& test) {
  bool found = false;
  for_each_place(step, [&](const Place& place) { found = found || test(place); });
  return found;
}

std::span<const int> between(const std::vector<int>& steps, int first, int last) {
  const auto begin = std::upper_bound(steps.begin(), steps.end(), first);
  return {begin, std::max(begin, std::lower_bound(steps.begin(), steps.end(), last))};
}

}  // namespace

Order::Order(const Plan& plan) : plan_(plan), users_(plan.recording.buffers.size()) {
  for (int i = 0; i < plan.step_count(); ++i) {
    update(i);
    if (plan.steps()[i].reach == Reach::anything) barriers_.push_back(i);
  }
}

void Order::update(int step) {
  users_.resize(plan_.recording.buffers.size());
  for_each_place(plan_.steps()[step], [&](const Place& place) {
    std::vector<int>& users = users_[place.buffer];
    const auto position = std::lower_bound(users.begin(), users.end(), step);
    if (position == users.end() || *position != step) users.insert(position, step);
  });
}

int Order::last_writer(const Place& place, int before) const {
  if (place.buffer == no_buffer) return no_step;
  const std::span<const int> earlier = between(users_[place.buffer], no_step, before);
  for (auto user = earlier.rbegin(); user != earlier.rend(); ++user) {
    if (any_place(plan_.steps()[*user],
                  [&](const Place& each) { return each.is_written && overlap(each, place); }))
      return plan_.is_temporary(place) || between(barriers_, *user, before).empty() ? *user : no_step;
  }
  return no_step;
}

std::vector<int> Order::readers(const Place& place, int after) const {
  std::vector<int> found;
  for (const int user : between(users_[place.buffer], after, plan_.step_count())) {
    const Step& step = plan_.steps()[user];
    if (any_place(step, [&](const Place& each) { return each.is_read() && overlap(each, place); }))
      found.push_back(user);
    const auto replaces = [&](const Place& each) {
      return !each.is_read() && each.buffer == place.buffer && covers(each, plan_.buffer(each));
    };
    if (any_place(step, replaces)) break;
  }
  return found;
}

bool Order::is_only_for(const Place& place, int after, std::initializer_list<int> steps) const {
  if (!plan_.is_temporary(place)) return false;
  const std::vector<int> found = readers(place, after);
  return std::all_of(found.begin(), found.end(), [&](int reader) {
    return std::find(steps.begin(), steps.end(), reader) != steps.end();
  });
}

bool Order::is_touched(const Place& place, int first, int last, bool only_writes) const {
  if (place.buffer == no_buffer) return false;
  if (!plan_.is_temporary(place) && !between(barriers_, first, last).empty()) return true;
  const std::span<const int> users = between(users_[place.buffer], first, last);
  return std::any_of(users.begin(), users.end(), [&](int user) {
    return any_place(plan_.steps()[user], [&](const Place& each) {
      return (each.is_written || !only_writes) && overlap(each, place);
    });
  });
}

bool Order::is_written_between(const Place& place, int first, int last) const {
  return is_touched(place, first, last, true);
}

bool Order::is_used_between(const Place& place, int first, int last) const {
  return is_touched(place, first, last, false);
}

bool Order::writes_visible(const Step& step) const {
  return step.reach == Reach::anything ||
         any_place(step, [&](const Place& place) { return place.is_written && !plan_.is_temporary(place); });
}

bool Order::may_stop_between(int first, int last) const {
  return std::any_of(plan_.steps().begin() + first + 1, plan_.steps().begin() + std::max(last, first + 1),
                     [](const Step& step) { return step.reach != Reach::operands; });
}

bool Order::commutes(const Step& step, int first, int last) const {
  const bool is_on_gpu = plan_.device().is_cuda();
  if (last - first > max_distance && !(is_on_gpu && is_on_single_numbers(step))) return false;
  if (any_place(step, [&](const Place& place) { return is_touched(place, first, last, !place.is_written); }))
    return false;
  // An error ends the run, so its place among the visible writes, and among other errors, decides what is
  // left.
  const bool may_stop = step.reach != Reach::operands;
  // A GPU runs on after an error in the data, and reports it later.
  if (is_on_gpu && !may_stop) return true;
  if ((may_stop || writes_visible(step)) && may_stop_between(first, last)) return false;
  for (int i = first + 1; may_stop && i < last; ++i) {
    if (writes_visible(plan_.steps()[i])) return false;
  }
  return true;
}

bool is_on_single_numbers(const Step& step) {
  return step.is_loop() && !step.loop->reduced && step.reach == Reach::operands &&
         product(step.loop->shape) == 1;
}

bool overwrites(const Plan& plan, const Step& step, int buffer) {
  const auto reads = [&](const Place& place) { return place.buffer == buffer && place.is_read(); };
  return !any_place(step, reads) && any_place(step, [&](const Place& place) {
    return place.buffer == buffer && covers(place, plan.buffer(place));
  });
}

}  // namespace kiln::schedule
