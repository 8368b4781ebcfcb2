#pragma once

// Making one loop of two.

#include "schedule/plan.h"

namespace kiln::schedule {

/// Whether the step is a loop that may have a part in a joined kernel.
bool may_join(const Plan& plan, const Step& step);
/// Whether it only copies its one argument, with no conversion.
bool is_copy(const Step& step);
/// The sum of its parts' `Traits::cost`.
int cost_of(const Loop& loop);
int tensor_inputs(const Loop& loop);

/// Both have one shape, and `second` runs after `first`. An argument of `second` that is an output of `first`
/// takes that value with no trip through memory. The result has the outputs of both, those of `first` first,
/// unless `second` overwrites them.
Loop join(const Loop& first, const Loop& second);
/// Removes an output, and then the parts and arguments that nothing needs.
void drop_output(Loop& loop, std::size_t output);

/// Why one kernel cannot run the loop; empty if it can.
std::string_view obstacle_in(const Loop& loop);

/// The map over rows and columns, if the operands can all be seen so. `matrix` is what it reads or writes of
/// some dense tensor.
std::optional<Loop> as_matrix(const Loop& loop, const Place& matrix, const Place& dense,
                              std::int64_t columns);

}  // namespace kiln::schedule
