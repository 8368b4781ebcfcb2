// How attention is cut into blocks on a GPU.

#include <algorithm>

#include "launch/attention/tensor_cores.h"

namespace kiln::launch {
namespace {

using templates::AttentionArguments;
using templates::AttentionPass;

/// A GPU's launches of one kernel, where a null one is the plain one.
struct AttentionBlocks {
  AttentionWork& work;
  const TensorCoreKernel* kernel;

  /// For results with so many rows and columns in each head.
  std::int64_t count(std::int64_t length, std::int64_t width) const {
    if (kernel != nullptr) return work.heads() * divide_up(length, kernel->own_size);
    return work.heads() * divide_up(length, plain_attention_tile) *
           std::max<std::int64_t>(divide_up(width, plain_attention_span(work.dtype())), 1);
  }

  void run(AttentionPass pass, std::int64_t blocks) const {
    Geometry geometry{.grid = grid_of(blocks)};
    if (kernel == nullptr)
      return work.run(work.is_backward() ? attention_backward_definition : attention_definition, pass,
                      geometry);
    geometry.block[0] = TensorCoreKernel::threads;
    geometry.shared_bytes = kernel->shared_bytes();
    work.run(kernel->definition, pass, geometry);
  }

  void run_forward() const {
    const AttentionArguments& a = work.arguments;
    const std::int64_t blocks = count(a.rows, a.value_width);
    const std::int64_t wanted = std::int64_t{2} * backend::device_info(work.device()).multiprocessors;
    const std::int64_t tile = kernel != nullptr ? kernel->other_size : plain_attention_tile;
    work.allocate_scratch(a.rows <= plain_attention_tile ? work.split_keys(blocks, wanted, tile) : 0);
    run(AttentionPass::attend, blocks * a.splits);
    if (a.splits == 1) return;
    AttentionBlocks{work, nullptr}.run(AttentionPass::join_splits,
                                       divide_up(work.heads() * a.rows, jit::cuda_block_threads / 32));
  }

  void run_backward() const {
    const AttentionArguments& a = work.arguments;
    // The first launch leaves four numbers a row for the second.
    work.allocate_scratch(4 * work.heads() * a.rows);
    run(AttentionPass::query_gradient, count(a.rows, a.key_width));
    if (work.gives(templates::gives_key_gradient | templates::gives_value_gradient))
      run(AttentionPass::key_gradients, count(a.keys, std::max(a.key_width, a.value_width)));
  }
};

}  // namespace

void run_attention_blocks(AttentionWork& work, const TensorCoreKernel* kernel) {
  const AttentionBlocks blocks{work, kernel};
  if (work.is_backward()) return blocks.run_backward();
  blocks.run_forward();
}

void run_attention_on_cuda(AttentionWork& work) {
  const TensorCoreKernel* kernel = tensor_core_kernel_for(work);
  const bool is_sound = kernel != nullptr && agrees_with_plain_kernel(*kernel, work.dtype(), work.device());
  run_attention_blocks(work, is_sound ? kernel : nullptr);
}

}  // namespace kiln::launch
