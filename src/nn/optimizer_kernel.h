#pragma once

// The launches of a built-in optimizer's step; see templates/optimizer.h.

#include <cstdint>
#include <span>
#include <vector>

#include "kiln/tensor.h"

namespace kiln::optim {

/// `custom` has no kernel.
enum class Algorithm : std::uint8_t { sgd, adam, adamw, rmsprop, custom };

/// A bit for each of a built-in optimizer's moments that a step updates.
using MomentSet = unsigned;

/// The float64 elements of a parameter's tally. The first is its count of steps, and the rest the kernel's.
inline constexpr std::int64_t tally_words = 10;

/// The first three are dense, and have one layout.
struct KernelOperands {
  Tensor parameter;
  Tensor gradient;
  const std::vector<Tensor>* moments;
  const Tensor* tally;
};

/// All parameters have one dtype and are on the device of `options`. So is `skip`, unless it is undefined.
void launch_updates(Algorithm algorithm, MomentSet moments, const Tensor& options, const Tensor& skip,
                    std::span<const KernelOperands> updates);

}  // namespace kiln::optim
