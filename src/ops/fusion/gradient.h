#pragma once

#include "ops/fusion/entries.h"

namespace kiln::ops::fusion {

/// Gives the results of one kernel, which walked `shape`, their history. Only sums and means have a
/// derivative here.
void record_gradient(const TypedProgram& typed, List<Operand> arguments, const Dims& shape,
                     const std::optional<Reduction>& reduction, std::vector<Tensor>& results);

}  // namespace kiln::ops::fusion
