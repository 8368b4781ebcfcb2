#pragma once

// Attention's tensor-core kernels, which stand in for the plain ones on half types.

#include "launch/attention/work.h"

namespace kiln::launch {

struct TensorCoreKernel {
  static constexpr std::uint32_t threads = 128;

  /// The widest head that it takes.
  std::int64_t head_width;
  /// The rows or keys that a block owns, and those of the other side that it meets at once.
  std::int64_t own_size;
  std::int64_t other_size;
  /// Forward has kernels without dropout, whose branch would keep exponentials and products from overlapping.
  bool may_drop;
  Definition definition;

  std::uint32_t shared_bytes() const;
};

/// Null where the plain kernel must do the work, whatever the card turns out to compute.
const TensorCoreKernel* tensor_core_kernel_for(const AttentionWork& work);

/// The first call for a kernel, a dtype and a GPU runs both it and the plain kernel, waits for them, and
/// warns if they differ. That is kept out of any capture and any trace.
bool agrees_with_plain_kernel(const TensorCoreKernel& kernel, DType dtype, Device device);

/// With that kernel, or with the plain one if it is null.
void run_attention_blocks(AttentionWork& work, const TensorCoreKernel* kernel);

}  // namespace kiln::launch
