#pragma once

// Where a fused function must store a value: at each reduction and each result, and wherever an expression
// would have more arguments than a kernel can take. Everything between is computed again by whoever needs it.

#include "ops/fusion/trace.h"

namespace kiln::ops::fusion {

/// All about a call that decides its plan. No shape is, so that a manifest serves every shape.
struct CallKind {
  /// A bit for each parameter that is given a number.
  std::uint64_t numbers = 0;
  bool tracks = false;

  friend bool operator==(const CallKind&, const CallKind&) = default;
};

struct StoredValue {
  Result source;
  ClosingDims closing_dims{};
  /// The argument steps that it depends on, in order.
  std::vector<int> leaves{};
  /// One more than the highest of the stored values that it reads; 0 if it reads none.
  int level = 0;
  /// Which of the function's results it is, if any.
  int result = -1;
  /// A number, which the host works out.
  bool is_number = false;
  bool is_read = false;
  bool gets_gradient = false;
};

/// A *slot* is an input of the function or, after those, a stored value.
struct Cuts {
  /// The trace's steps, with an argument step wherever a slot is read.
  std::vector<Step> steps;
  /// For each step, the slot that it reads, or -1.
  std::vector<int> slots;
  /// For each step.
  std::vector<bool> is_number;
  /// Each after those that it reads.
  std::vector<StoredValue> values;

  int tensors_among(const std::vector<int>& leaves) const;
};

Cuts find_cuts(const Trace& trace, const CallKind& kind);

/// Both lists are sorted.
std::vector<int> united(const std::vector<int>& a, const std::vector<int>& b);

}  // namespace kiln::ops::fusion
