#pragma once

// Joining a loop with those that compute its arguments, which the passes `fusion` and `reductions` share.

#include "schedule/order.h"

namespace kiln::schedule {

class Merger {
 public:
  explicit Merger(Plan& plan) : plan_(plan), order_(plan) {}

  /// Joins maps into the loop at that position for as long as any can be. Returns where it is then.
  int absorb_producers(int consumer);
  /// The same for a map and the reduction whose results it works on.
  int absorb_reduction(int consumer);
  /// The same for a map and an earlier one of its shape that shares a tensor with it.
  int absorb_sibling(int consumer);
  /// The same for two maps that each have one position, whatever their ranks.
  int absorb_single_numbers(int other, int consumer);

  /// Drops the results that nothing reads any more, and then the removed steps.
  void finish();

 private:
  /// Where the consumer is afterwards, or why it is as it was.
  struct Outcome {
    int position = no_step;
    std::string_view obstacle{};
  };

  Outcome absorb(int producer, int consumer, const Place& read);
  /// `first` and `second` are the two steps' loops over one shape.
  Outcome replace_both(int producer, int consumer, const Loop& first, const Loop& second);
  Outcome compute_again(int producer, int consumer, Loop first, const Loop& second);
  bool is_worth_computing_again(int producer) const;
  int report(int consumer, const Outcome& outcome, const std::string& names);
  std::string names_of(int producer, int consumer) const;

  Plan& plan_;
  Order order_;
};

}  // namespace kiln::schedule
