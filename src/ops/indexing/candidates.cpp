#include "ops/indexing/candidates.h"

#include <algorithm>

#include "ops/indexing/passes.h"
#include "templates/arguments/sort.h"

namespace kiln::ops {
namespace {

/// The CPU gathers twice as many on the stack.
constexpr std::int64_t cpu_max_kept = 4096;
constexpr std::int64_t cuda_max_kept = 1 << 24;
constexpr std::int64_t cuda_cached_keys = 4096;
/// A shorter row is sorted in the cache, or with others in a block's shared memory.
constexpr std::int64_t min_selected_length = 512;
/// The further a scan has gone, the fewer elements pass its bound.
constexpr std::int64_t cpu_selected_segment = 1 << 16;

void build_topk(launch::RecipeBuilder& builder) {
  builder.recipe().family = "topk";
  builder.recipe().constants = {{"cpu_max_kept", cpu_max_kept}, {"cuda_cached_keys", cuda_cached_keys}};
}

constexpr launch::Definition topk_definition = launch::define<build_topk>("topk");

const launch::Registration candidates_registration{&topk_definition};

}  // namespace

Candidates candidates_for(OpName op, const Tensor& rows, std::int64_t k, bool descending) {
  Candidates from{rows};
  const Device device = rows.device();
  if (k == 0 || rows.numel() == 0 || k > (device.is_cuda() ? cuda_max_kept : cpu_max_kept)) return from;
  const Lines lines(rows.shape(), impl(rows).rank() - 1);
  const std::int64_t segment = std::max(device.is_cuda() ? cuda_cached_keys : cpu_selected_segment, 8 * k);
  for (std::int64_t length = lines.length; length >= std::max(min_selected_length, 2 * k);) {
    const std::int64_t kept = length / segment * k + std::min(k, length % segment);
    const Candidates to{allocate(op, {lines.outer, kept}, rows.dtype(), device),
                        allocate(op, {lines.outer, kept}, int64, device)};
    const bool has_positions = from.positions.defined();
    const std::int64_t tasks = lines.outer * launch::divide_up(length, segment);
    launch::Call call(topk_definition, device);
    call.table(from.values).table(has_positions ? from.positions : to.positions);
    call.written_table(to.values).written_table(to.positions).promoted(rows.dtype());
    call.run_template({.tasks = tasks,
                       .cycles = static_cast<double>(lines.outer * (length + 64 * kept)),
                       .grid = {static_cast<std::uint32_t>(tasks), 1, 1}},
                      templates::TopkArguments{.length = length,
                                               .segment = segment,
                                               .k = k,
                                               .kept = kept,
                                               .descending = descending,
                                               .has_positions = has_positions});
    from = to;
    length = kept;
  }
  return from;
}

}  // namespace kiln::ops
