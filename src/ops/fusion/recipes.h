#pragma once

// The kernels of a fused graph. All take the graph's arguments first; `data` is the `Graph`.

#include "ops/fusion/dag.h"

namespace kiln::ops::fusion {

/// The tensor arguments that promote as 0-dim ones. It is 0 when that changes no dtype, so that one kernel
/// serves all ranks.
inline constexpr int zero_dim_attribute = 0;
/// Backward only: the arguments whose gradients it writes, and the results whose gradients it is given.
inline constexpr int wanted_attribute = 1;
inline constexpr int given_attribute = 2;
/// Joined only: the sequel's 0-dim arguments, and the reduction's results that are written too.
inline constexpr int sequel_zero_dim_attribute = 1;
inline constexpr int kept_attribute = 2;

/// The type of argument `i`, from its slot and the attribute.
OperandType argument_type(launch::Role role, DType dtype, Mask zero_dim, int i);

/// After the arguments, a kernel that reduces takes the count of reduced elements as a float64 number.
void build_fused_forward(launch::RecipeBuilder& builder, const void* data);
/// After those, this takes the given gradients. It computes the forward values again rather than read them.
void build_fused_backward(launch::RecipeBuilder& builder, const void* data);
/// The same as a reduction, which sums the gradients as it computes them.
void build_summing_backward(launch::RecipeBuilder& builder, const void* data);
/// `data` is the `JoinedGraphs`. After the reduction's arguments and its count come the sequel's own.
void build_joined(launch::RecipeBuilder& builder, const void* data);

/// Refuses the mean of integers.
DType result_dtype(const Result& result, const std::vector<StepType>& types);

}  // namespace kiln::ops::fusion
