#pragma once

#include <cstdint>
#include <utility>

namespace kiln::ops {

/// The coefficients of "round.decimals": what to multiply by and what to divide by before rounding.
std::pair<double, double> rounding_scales(std::int64_t decimals);

/// The `eps` of "logit" that clamps nothing, as any negative one does in PyTorch.
inline constexpr double no_logit_eps = -1;

}  // namespace kiln::ops
