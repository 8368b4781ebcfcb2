#include "launch/rows_layout.h"

#include <algorithm>
#include <bit>

#include "core/promotion.h"

namespace kiln::launch {
namespace {

constexpr std::int64_t row_block_threads = jit::cuda_block_threads;
constexpr std::int64_t warp_lanes = 32;
/// What a block has without asking for more, less room for the kernel's own arrays.
constexpr std::int64_t max_shared_sums_bytes = std::int64_t{47} * 1024;
/// A thread adds its chunks, and a task its rows, one after another. This many keep the sum accurate.
constexpr std::int64_t max_serial_sum = 256;
constexpr std::int64_t max_row_splits = 65535;

/// The smallest power of two that is at least `wanted`, up to `most`.
std::int64_t threads_for(std::int64_t wanted, std::int64_t most) {
  return std::bit_ceil(static_cast<std::uint32_t>(std::clamp<std::int64_t>(wanted, 1, most)));
}

/// The threads that share a dense row, each of which reads `bytes` at a time.
std::int64_t dense_group(std::int64_t length, std::int64_t held, std::int64_t width, std::int64_t bytes,
                         bool fills_device) {
  const std::int64_t to_hold_it = divide_up(length, held);
  // Large blocks keep few long rows under way, so that a later sweep finds them in the cache.
  if (to_hold_it > cuda_max_group) return fills_device ? cuda_max_group : row_block_threads;
  if (to_hold_it > warp_lanes) return divide_up(to_hold_it, warp_lanes) * warp_lanes;
  // A group's access should cover whole sectors of memory, and more of them where it cannot be aligned.
  const std::int64_t to_cover = (width == 1 ? 128 : 64) / bytes;
  return threads_for(std::max(to_hold_it, std::min(to_cover, length / width)), warp_lanes);
}

void lay_out_on_gpu(RowLayout& layout, const RowKernel& kernel, DType dtype, Device device,
                    bool sums_parameters) {
  templates::RowArguments& arguments = layout.arguments;
  const std::int64_t length = arguments.length;
  const std::int64_t rows = arguments.outer * arguments.inner;
  const std::int64_t multiprocessors = backend::device_info(device).multiprocessors;
  const auto element_bytes = static_cast<std::int64_t>(element_size(dtype));
  const auto real_bytes = static_cast<std::int64_t>(element_size(compute_dtype(dtype)));
  const std::int64_t held = kernel.held_packs(element_bytes) * 16 / element_bytes;
  const bool is_dense = arguments.inner == 1;
  arguments.is_packed = is_dense && length * element_bytes % 16 == 0;
  const std::int64_t width = arguments.is_packed != 0 ? 16 / element_bytes : 1;

  // Where rows are not dense, a warp reads the same element of neighbouring rows.
  const std::int64_t group =
      is_dense ? dense_group(length, held, width, width * element_bytes, rows >= multiprocessors)
               : threads_for(divide_up(length, held),
                             row_block_threads / threads_for(arguments.inner, warp_lanes));
  const std::int64_t block_rows = std::clamp<std::int64_t>(
      row_block_threads / group, 1, is_dense || group == 1 ? row_block_threads : warp_lanes);
  arguments.reciprocal = divide_up(std::int64_t{1} << 32, group * width);
  const std::int64_t resident = multiprocessors * (cuda_max_group / (group * block_rows));
  const std::int64_t wanted = divide_up(rows, block_rows);
  const std::int64_t blocks = std::min<std::int64_t>(
      wanted, sums_parameters ? resident * divide_up(wanted, resident * max_serial_sum) : INT32_MAX);

  const std::int64_t chunks =
      length <= group * held ? 1 : divide_up(length, group * kernel.streamed_packs() * 16 / element_bytes);
  const std::int64_t wanted_splits = std::max(resident / blocks, divide_up(chunks, max_serial_sum));
  arguments.block_chunks = divide_up(chunks, std::min(wanted_splits, max_row_splits));
  const std::int64_t splits = divide_up(chunks, arguments.block_chunks);
  if (splits > 1) {
    layout.stages = kernel.sweeps + 1;
    layout.spare_bytes = rows * kernel.sweeps * splits * 2 * real_bytes;
  }
  const std::int64_t sums_bytes = block_rows * kernel.parameters * length * real_bytes;
  arguments.has_shared_sums = sums_parameters && chunks == 1 && sums_bytes <= max_shared_sums_bytes;

  const auto narrow = [](std::int64_t count) { return static_cast<std::uint32_t>(count); };
  layout.geometry.grid = {narrow(blocks), narrow(splits), 1};
  layout.geometry.block = {narrow(is_dense ? group : block_rows), narrow(is_dense ? block_rows : group), 1};
  layout.geometry.shared_bytes = narrow(arguments.has_shared_sums != 0 ? sums_bytes : 0);
  layout.parts = blocks;
  layout.holds_rows = chunks == 1;
}

void lay_out_on_cpu(RowLayout& layout, const RowKernel& kernel, bool sums_parameters) {
  templates::RowArguments& arguments = layout.arguments;
  const std::int64_t outer = arguments.outer;
  // The sums of a task cost as much as a row or two.
  arguments.task_rows = sums_parameters ? std::clamp<std::int64_t>(divide_up(outer, 16), 16, max_serial_sum)
                                        : divide_up(cpu_row_buffer, arguments.length);
  layout.parts = arguments.inner == 1 ? divide_up(outer, arguments.task_rows)
                                      : outer * divide_up(arguments.inner, cpu_strip_rows);
  layout.geometry.tasks = layout.parts;
  layout.geometry.cycles = (kernel.has_grad ? 2 : 1.5) * static_cast<double>(outer * arguments.inner) *
                           static_cast<double>(arguments.length + 16);
  layout.holds_rows = arguments.length <= cpu_row_buffer;
}

}  // namespace

RowLayout::RowLayout(const RowKernel& kernel, const Dims& shape, int first, int last, DType dtype,
                     Device device, bool sums_parameters) {
  arguments.outer = arguments.length = arguments.inner = 1;
  for (int d = 0; d < shape.size(); ++d)
    (d < first ? arguments.outer : d < last ? arguments.length : arguments.inner) *= shape[d];
  if (arguments.outer == 0 || arguments.length == 0 || arguments.inner == 0) {
    geometry = {.tasks = 0, .grid = {0, 1, 1}};
  } else if (device.is_cuda()) {
    lay_out_on_gpu(*this, kernel, dtype, device, sums_parameters);
  } else {
    lay_out_on_cpu(*this, kernel, sums_parameters);
  }
}

}  // namespace kiln::launch
