#pragma once

// Adding to slices of a half tensor. Rounding each partial sum would soon stop it growing, so the slices that
// an index names are added up in float32. Of the places that name one slice, any one is its owner, and holds
// its sum.

#include "ops/indexing/selection.h"

namespace kiln::ops {

/// Whether one index chooses whole slices, and those are few beside a tensor of `elements`.
bool selects_few_slices(const Selection& selection, TensorList indices, std::int64_t elements);

/// Touches only the selected slices of the target. Nothing is recorded.
void add_to_half_slices(const launch::Definition& add, const Tensor& target, const Selection& selection,
                        const Tensor& index, const Tensor& values, Scalar alpha);

}  // namespace kiln::ops
