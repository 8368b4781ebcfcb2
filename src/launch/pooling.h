#pragma once

// Launching templates/pooling.h.

#include "launch/call.h"
#include "templates/arguments/pooling.h"

namespace kiln::launch {

struct PoolKind {
  bool is_maximum;
  bool is_adaptive;
  bool has_depth;
};

using templates::PoolAxis;

struct Pooling {
  /// The last so many of `axes` exist.
  int rank = 2;
  PoolAxis axes[3]{};
  bool is_channels_last = false;
  bool counts_padding = false;
  /// 0 unless it is overridden.
  std::int64_t divisor = 0;

  PoolAxis& axis(int d) { return axes[3 - rank + d]; }
  const PoolAxis& axis(int d) const { return axes[3 - rank + d]; }
};

/// Dense tensors in the pooling's format. Backward, the source is the result's gradient.
struct PoolOperands {
  Tensor source{};
  Tensor target{};
  /// Of a maximum, and optional forward: int32 for backward, and int64 for the user.
  Tensor winners{};
  Tensor indices{};
};

void build_pooling(RecipeBuilder& builder, PoolKind kind, bool is_backward);

void run_pooling(const Definition& definition, const Pooling& pooling, const PoolOperands& operands);

}  // namespace kiln::launch
