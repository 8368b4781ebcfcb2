#pragma once

// What attention that is spelled out does to its scores, as one mask that the kernel adds.

#include "schedule/passes/patterns/match.h"

namespace kiln::schedule {

struct Masking {
  enum class Kind : std::uint8_t { adds, fills_where, fills_unless };

  Kind kind;
  Value mask;
  /// What multiplies an added mask, or what a score is replaced with.
  double number;
};

/// Why the kernel might give another answer; or empty. The maskings are in the order in which they run.
std::string_view obstacle_to_masking(std::span<const Masking> maskings);

/// Records the mask, which is undefined if there is no masking. Unless the softmax `gives_zeros`, a row that
/// is all -inf gives NaN. `dtype` is the one in which the scores compute.
Tensor record_mask(const launch::Recording& recording, std::span<const Masking> maskings, bool gives_zeros,
                   DType dtype);

}  // namespace kiln::schedule
