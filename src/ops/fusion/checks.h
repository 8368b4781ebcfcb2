#pragma once

// The operations' own checks, made for the steps of a fused function.

#include "ops/fusion/dag.h"

namespace kiln::ops::fusion {

/// Makes the checks that the types and the constants decide. Returns the steps whose checks depend on numbers
/// that a call gives.
std::vector<int> check_types(const Graph& graph, const std::vector<StepType>& types);

/// Makes the checks of those steps.
void check_call(const Graph& graph, const std::vector<StepType>& types, std::span<const int> steps,
                List<Operand> arguments);

/// The value of a step that is a number.
Scalar number_of(const Graph& graph, const std::vector<StepType>& types, int step, List<Operand> arguments);

}  // namespace kiln::ops::fusion
