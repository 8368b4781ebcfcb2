#pragma once

#include <utility>

#include "core/errors.h"
#include "kiln/losses.h"
#include "launch/definition.h"

namespace kiln::ops {

/// Manifests store these values.
enum class Total : std::uint8_t { none, sum, mean };

inline Total total_named(OpName op, std::string_view reduction) {
  if (reduction == "mean") return Total::mean;
  if (reduction == "sum") return Total::sum;
  if (reduction != "none") fail(op, "reduction must be 'mean', 'sum' or 'none', got '{}'", reduction);
  return Total::none;
}

inline Total total_of(const launch::RecipeBuilder& builder) {
  return static_cast<Total>(builder.attribute(0));
}

/// `nll_loss`, and the sum of the weights that count, which is 0 when nothing is reduced.
std::pair<Tensor, Tensor> nll_loss_with_weight(const Tensor& input, const Tensor& target,
                                               const NllLossOptions& options);

}  // namespace kiln::ops
