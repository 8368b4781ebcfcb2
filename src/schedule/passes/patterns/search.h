#pragma once

// One sweep over the steps for a pattern.

#include "schedule/order.h"

namespace kiln::schedule {

class Search {
 public:
  explicit Search(Plan& searched) : plan(searched), order(searched), is_replaced_(searched.steps().size()) {}

  bool is_replaced(int step) const { return is_replaced_[step]; }
  /// The list stays as it is until `apply`. `found` is as in "an RMS norm".
  void replace(int step, std::vector<Step> steps, std::string_view found);
  void refuse(std::string_view found, std::string_view obstacle);
  /// Makes the replacements and drops what only the old steps needed. Returns whether there were any.
  bool apply();

  Plan& plan;
  const Order order;

 private:
  std::vector<bool> is_replaced_;
  std::vector<std::pair<int, std::vector<Step>>> added_;
};

// Each looks for its pattern backwards from the step.
void find_round_trip(Search& search, int step);
void find_layer_norm(Search& search, int step);
void find_rms_norm(Search& search, int step);
void find_attention(Search& search, int step);
void find_grouped_heads(Search& search, int step);

}  // namespace kiln::schedule
