#pragma once

// Launching templates/pooling.h.

#include "launch/call.h"

namespace kiln::launch {

/// In the template's order.
enum class PoolKind : std::uint8_t { maximum, average, adaptive };

/// The height or the width. Adaptive pooling uses only the first two.
struct PoolAxis {
  std::int64_t pixels = 0;
  std::int64_t windows = 0;
  std::int64_t kernel = 1;
  std::int64_t stride = 1;
  std::int64_t padding = 0;
  std::int64_t dilation = 1;
};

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

/// With `only_note`, nothing is launched; see `Call::note`.
void run_pooling(const Definition& definition, const Pooling& pooling, const PoolOperands& operands,
                 bool only_note = false);

}  // namespace kiln::launch
