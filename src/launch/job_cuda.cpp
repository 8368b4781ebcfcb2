#include <bit>

#include "launch/job.h"

namespace kiln::launch {
namespace {

using jit::Form;

constexpr std::int64_t threads_per_block = jit::cuda_block_threads;
constexpr std::int64_t warp_size = 32;
/// As many as fit one multiprocessor at once.
constexpr std::int64_t resident_blocks = 8;
/// Several rounds of blocks even out the multiprocessors' finishing times.
constexpr std::int64_t max_rounds = 8;
constexpr std::int64_t elements_at_once = 4;
constexpr std::int64_t max_splits = 65535;
/// A thread adds its elements one after another, so more than this are split, which keeps long sums accurate.
constexpr std::int64_t max_steps = 512;
/// A split with fewer steps would not repay the second pass.
constexpr std::int64_t min_steps = 16;

std::int64_t blocks_to_fill(const Job& job) {
  return backend::device_info(job.stream.device()).multiprocessors * resident_blocks;
}

/// The smallest power of two that is at least `wanted`, up to `most`.
std::int64_t power_of_two_for(std::int64_t wanted, std::int64_t most) {
  return static_cast<std::int64_t>(
      std::bit_ceil(static_cast<std::uint64_t>(std::clamp<std::int64_t>(wanted, 1, most))));
}

/// The multiplier and the shift of templates/operands.h's Axis.
std::uint64_t divider_for(std::int64_t size) {
  if (size < 1 || size > INT32_MAX) return 0;
  const auto divisor = static_cast<std::uint64_t>(size);
  const std::uint64_t shift = std::bit_width(divisor - 1);
  const std::uint64_t multiplier = (((std::uint64_t{1} << shift) - divisor) << 32) / divisor + 1;
  return shift << 32 | multiplier;
}

/// A GPU kernel's parameter has a fixed size, so the axes that it does not use are there too.
void push_axes(const Job& job) {
  const int slots = job.kernel.variant.rank != 0 ? job.kernel.variant.rank : jit::max_axes;
  for (int d = 0; d < slots; ++d) {
    const bool is_used = d < job.space.rank;
    const Axis& axis = job.space.axes[d];
    job.arguments.push(is_used ? axis.size : 1);
    job.arguments.push(is_used ? divider_for(axis.size) : 0);
    for (std::size_t i = 0; i < job.views.size(); ++i) job.arguments.push(is_used ? axis.strides[i] : 0);
  }
}

/// Whether every pack of the first `operands` operands is aligned, and none crosses the end of a run.
/// `allows_tail` says that the kernel finishes an only run element by element.
bool can_pack(const Job& job, std::size_t operands, bool allows_tail) {
  const int width = job.kernel.pack_width;
  const Axis& run = job.space.run(job.kernel.variant);
  if (width == 1 || (!allows_tail && run.size % width != 0)) return false;
  for (std::size_t i = 0; i < operands; ++i) {
    const View& view = job.views[i];
    if (view.is_counter || job.kernel.variant.access(static_cast<int>(i)) != jit::Access::dense) continue;
    if ((view.start & (width * element_size(view.dtype) - 1)) != 0) return false;
    for (int d = 0; d < job.space.rank; ++d) {
      const Axis& axis = job.space.axes[d];
      if (&axis != &run && (axis.strides[i] & (width - 1)) != 0) return false;
    }
  }
  return true;
}

void submit(const Job& job, std::int64_t blocks, std::int64_t splits = 1,
            std::int64_t threads = threads_per_block) {
  count_launch();
  if (blocks > resident_blocks) blocks = std::min(blocks, blocks_to_fill(job) * max_rounds);
  job.stream.submit(
      backend::Launch{.function = job.kernel.function,
                      .arguments = job.arguments.words(),
                      .grid = {static_cast<std::uint32_t>(blocks), static_cast<std::uint32_t>(splits), 1},
                      .block = {static_cast<std::uint32_t>(threads), 1, 1}});
}

void run_map(const Job& job) {
  const Space& space = job.space;
  const Form form = job.kernel.variant.form;
  const bool is_tiled = form == Form::tiled;
  const std::int64_t count = is_tiled ? tile_count(space, jit::cuda_tile) : space.outputs;
  const std::int64_t packs =
      !is_tiled && can_pack(job, job.views.size(), space.rank == 1) ? count / job.kernel.pack_width : 0;
  job.arguments.push(count);
  job.arguments.push(packs);
  if (form != Form::contiguous) {
    job.arguments.push(space.rank);
    push_axes(job);
  }
  if (is_tiled) return submit(job, count);
  if (packs != 0) return submit(job, divide_up(packs, threads_per_block));
  // Once the GPU is full, a thread takes several elements, whose loads it starts together.
  const std::int64_t blocks = divide_up(count, threads_per_block);
  submit(job, std::min(blocks, std::max(blocks_to_fill(job), divide_up(blocks, elements_at_once))));
}

struct ReductionShape {
  std::int64_t packs;
  std::int64_t group;
  std::int64_t blocks;
  /// What one thread would take if the reduction were not split.
  std::int64_t steps;
};

ReductionShape shape_of_rows(const Job& job) {
  const Space& space = job.space;
  const std::int64_t packs =
      can_pack(job, job.inputs, space.reduced_rank == 1) ? space.count / job.kernel.pack_width : 0;
  const std::int64_t loads = packs != 0 ? packs : space.count;
  // A warp for each row needs no barrier, so more are used only for long rows or few.
  const bool has_many_rows = space.outputs * warp_size >= blocks_to_fill(job) * threads_per_block;
  const std::int64_t wanted = std::max(std::min(loads, warp_size), loads / (has_many_rows ? 8 : 2));
  const std::int64_t group = power_of_two_for(wanted, threads_per_block);
  return {packs, group, divide_up(space.outputs, threads_per_block / group), divide_up(loads, group)};
}

ReductionShape shape_of_columns(const Job& job) {
  const Space& space = job.space;
  const std::int64_t packs = can_pack(job, job.inputs, false) ? space.outputs / job.kernel.pack_width : 0;
  const std::int64_t columns = packs != 0 ? packs : space.outputs;
  // The threads that few rows would leave idle take more columns.
  const std::int64_t widest =
      std::max(warp_size, threads_per_block / power_of_two_for(space.count / 8, threads_per_block));
  const std::int64_t group = power_of_two_for(columns, widest);
  return {packs, group, divide_up(columns, group), divide_up(space.count, threads_per_block / group)};
}

void run_reduction(const Job& job) {
  const std::int64_t outputs = job.space.outputs;
  const ReductionShape shape =
      job.kernel.variant.form == Form::columns ? shape_of_columns(job) : shape_of_rows(job);
  const std::int64_t to_fill = std::min(blocks_to_fill(job) / shape.blocks, shape.steps / min_steps);
  const std::int64_t splits =
      std::clamp<std::int64_t>(std::max(to_fill, divide_up(shape.steps, max_steps)), 1, max_splits);

  ReductionArguments arguments(job, splits, shape.group, shape.packs);
  push_axes(job);
  submit(job, shape.blocks, splits);
  if (splits == 1) return;
  // Small groups leave neighbouring outputs in one warp, whose reads of the partial results then coalesce.
  const std::int64_t group =
      power_of_two_for(outputs >= threads_per_block ? splits / 16 : splits, threads_per_block);
  arguments.start_second_pass(group);
  submit(job, divide_up(outputs, threads_per_block / group));
}

}  // namespace

void run_on_cuda(const Job& job) {
  if (job.kernel.variant.form == Form::scalar) return submit(job, 1, 1, 1);
  if (job.space.reduced_rank > 0) return run_reduction(job);
  run_map(job);
}

}  // namespace kiln::launch
