#pragma once

// Launching templates/pooling.h.

#include "launch/call.h"
#include "templates/arguments/pooling.h"

namespace kiln::launch {

/// In the template's order.
enum class PoolKind : std::uint8_t { maximum, average, adaptive };

using templates::PoolAxis;

struct Pooling {
  PoolAxis axes[2];
  bool is_channels_last = false;
  bool counts_padding = false;
  /// 0 unless it is overridden.
  std::int64_t divisor = 0;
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
