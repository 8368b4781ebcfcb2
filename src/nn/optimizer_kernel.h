#pragma once

// The launches of an optimizer's step; see templates/optimizer.h.

#include <array>
#include <cstdint>
#include <span>

#include "kiln/tensor.h"

namespace kiln::optim {

enum class Kernel : std::uint8_t { sgd, sgd_momentum, adamw };

/// The moving averages that the kernel keeps for each element.
constexpr int moment_count(Kernel kernel) { return static_cast<int>(kernel); }

/// The float64 elements of a parameter's tally. The first is its count of steps, and the rest the kernel's.
inline constexpr std::int64_t tally_words = 9;

/// The first three are dense, and have one layout.
struct Update {
  Tensor parameter;
  Tensor gradient;
  const std::array<Tensor, 2>* moments;
  const Tensor* tally;
};

/// All parameters have one dtype and are on the device of `options`.
void launch_updates(Kernel kernel, const Tensor& options, std::span<const Update> updates);

}  // namespace kiln::optim
