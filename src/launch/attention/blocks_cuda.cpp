// How attention is cut into blocks on a GPU.

#include <algorithm>

#include "launch/attention/work.h"

namespace kiln::launch {
namespace {

using templates::AttentionArguments;
using templates::AttentionPass;

Geometry attention_grid(std::int64_t blocks) {
  return {.grid = {static_cast<std::uint32_t>(std::min<std::int64_t>(blocks, INT32_MAX)), 1, 1}};
}

std::int64_t plain_blocks(const AttentionWork& work, std::int64_t length, std::int64_t width) {
  return work.heads() * divide_up(length, plain_attention_tile) *
         std::max<std::int64_t>(divide_up(width, plain_attention_span(work.dtype())), 1);
}

void run_forward_blocks(AttentionWork& work) {
  const AttentionArguments& a = work.arguments;
  const std::int64_t blocks = plain_blocks(work, a.rows, a.value_width);
  const std::int64_t wanted = std::int64_t{2} * backend::device_info(work.device()).multiprocessors;
  work.allocate_scratch(a.rows <= plain_attention_tile ? work.split_keys(blocks, wanted, plain_attention_tile)
                                                       : 0);
  work.run(attention_definition, AttentionPass::attend, attention_grid(blocks * a.splits));
  if (a.splits == 1) return;
  work.run(attention_definition, AttentionPass::join_splits,
           attention_grid(divide_up(work.heads() * a.rows, jit::cuda_block_threads / 32)));
}

void run_backward_blocks(AttentionWork& work) {
  const AttentionArguments& a = work.arguments;
  work.allocate_scratch(4 * work.heads() * a.rows);
  work.run(attention_backward_definition, AttentionPass::query_gradient,
           attention_grid(plain_blocks(work, a.rows, a.key_width)));
  if (!work.gives(templates::gives_key_gradient | templates::gives_value_gradient)) return;
  work.run(attention_backward_definition, AttentionPass::key_gradients,
           attention_grid(plain_blocks(work, a.keys, std::max(a.key_width, a.value_width))));
}

}  // namespace

void run_attention_on_cuda(AttentionWork& work) {
  if (work.is_backward()) return run_backward_blocks(work);
  run_forward_blocks(work);
}

}  // namespace kiln::launch
