#pragma once

// Which steps use a buffer, and how far a step may move among them.

#include "schedule/plan.h"

namespace kiln::schedule {

/// A step moves past at most so many. One from farther away would keep its operands alive for too long.
inline constexpr int max_distance = 64;
inline constexpr int no_step = -1;

class Order {
 public:
  explicit Order(const Plan& plan);

  /// In order. Some may have stopped using it, or have been removed.
  const std::vector<int>& users(int buffer) const { return users_[buffer]; }
  /// To be called when a step has got other operands.
  void update(int step);

  /// The last step before `before` that writes any element of the place.
  int last_writer(const Place& place, int before) const;
  /// The steps after `after` that read any element of it, until one has overwritten its buffer.
  std::vector<int> readers(const Place& place, int after) const;
  /// Whether only those steps, among the ones after `after`, can see the place's values.
  bool is_only_for(const Place& place, int after, std::initializer_list<int> steps) const;

  /// Whether a step strictly between the two writes, or also reads, any element of the place.
  bool is_written_between(const Place& place, int first, int last) const;
  bool is_used_between(const Place& place, int first, int last) const;
  /// Whether the step gives the same effects before and after those strictly between the two.
  bool commutes(const Step& step, int first, int last) const;
  /// Whether one of those can stop the run, so that what it leaves behind must be as it was.
  bool may_stop_between(int first, int last) const;

  bool writes_visible(const Step& step) const;

 private:
  bool is_touched(const Place& place, int first, int last, bool only_writes) const;

  const Plan& plan_;
  std::vector<std::vector<int>> users_;
  /// The steps that reach anything.
  std::vector<int> barriers_;
};

/// Whether it is a map with one position, whose operands hold next to no memory.
bool is_on_single_numbers(const Step& step);

/// Whether the step writes all of the buffer and reads none.
bool overwrites(const Plan& plan, const Step& step, int buffer);

}  // namespace kiln::schedule
