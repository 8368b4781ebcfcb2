#pragma once

// The operands of a recorded product, as values that a match can follow.

#include "schedule/passes/patterns/match.h"

namespace kiln::schedule {

/// `alpha * left @ right`.
struct Factors {
  Value left;
  Value right;
  double alpha;
};

/// The step's, with `batch` as their leading sizes; nothing unless it multiplies matrices of one float dtype
/// and adds nothing, and strides can express that batch.
std::optional<Factors> factors_at(const Plan& plan, int step, const Dims& batch);

/// Whether both are contiguous and have the same elements.
bool is_reshaped(const Place& a, const Place& b);
/// All sizes but the last two.
Dims batch_of(const Dims& shape);
Value transposed(Value value);

}  // namespace kiln::schedule
