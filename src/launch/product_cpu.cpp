// How the CPU sums a matrix product and shares it out, and the weights that it keeps packed.

#include <algorithm>

#include "core/promotion.h"
#include "launch/cpu_features.h"
#include "launch/product_parts.h"

namespace kiln::launch {
namespace {

using templates::Method;

/// Threads claim tasks, so a few for each even out their speeds.
constexpr std::int64_t tasks_per_thread = 4;
/// Copying a block of b costs what about four rows do.
constexpr std::int64_t max_copying_rows = 768;
constexpr std::int64_t max_packed_rows = 192;
/// What the kernel multiplies at a time, in strips of six.
constexpr std::int64_t chunk_rows = 24;

std::int64_t round_up(std::int64_t size, std::int64_t unit) { return divide_up(size, unit) * unit; }

/// The size of the fewest even parts that are at most `most`, which is a multiple of `unit`.
std::int64_t even_part(std::int64_t size, std::int64_t most, std::int64_t unit) {
  return size == 0 ? unit : round_up(divide_up(size, divide_up(size, most)), unit);
}

/// The sizes of templates/cpu/panels.h, in elements.
struct PanelSizes {
  explicit PanelSizes(DType dtype)
      : sum_bytes(element_size(dtype) == 8 ? 8 : 4),
        panel(64 / sum_bytes),
        group(templates::group_bytes / sum_bytes) {}

  std::int64_t depth_step(std::int64_t k) const {
    return even_part(k, templates::block_depth_bytes / sum_bytes, 16);
  }

  std::int64_t sum_bytes;
  std::int64_t panel;
  std::int64_t group;
};

Method method_for(const MergedProduct& product, const PanelSizes& sizes) {
  if (product.packed_b != nullptr) return Method::packed;
  const std::int64_t m = product.m();
  const std::int64_t k = product.k();
  // Adding up a vector's lanes costs what some tens of terms do, and only spares copying b, or padding it.
  const bool is_thin =
      m <= 4 || (k >= 12 * m && m <= templates::max_dot_rows) ||
      (k >= 16 * product.n() && product.n() < sizes.panel / 2 && product.a.column_stride == 1);
  if (product.b.row_stride == 1 && k >= sizes.panel && is_thin) return Method::dots;
  if (product.b.column_stride == 1 && k > 0 && product.n() >= sizes.panel && m <= templates::max_scaled_rows)
    return Method::scaled_rows;
  return Method::blocks;
}

/// A product that does little but read b is cut into runs of columns.
void share_thin(const MergedProduct& product, const PanelSizes& sizes, std::int64_t threads,
                templates::ProductArguments& arguments) {
  arguments.tile_rows = even_part(product.m(), templates::max_dot_rows, 1);
  const std::int64_t others = product.batch * divide_up(product.m(), arguments.tile_rows);
  // Each task starts its streams of memory anew, and those of dense rows are only as long as it is wide.
  const std::int64_t least = arguments.method == Method::scaled_rows
                                 ? 4096
                                 : divide_up(1 << 19, std::max<std::int64_t>(product.k(), 1));
  const std::int64_t rounds =
      std::clamp<std::int64_t>(product.n() / (threads * least), 1, 4 * tasks_per_thread);
  const std::int64_t parts = threads == 1 ? 1 : divide_up(threads * rounds, others);
  const std::int64_t unit = arguments.method == Method::dots ? 4 : sizes.panel;
  arguments.tile_columns = round_up(std::min<std::int64_t>(divide_up(product.n(), parts), 1 << 24), unit);
}

void share_blocks(const MergedProduct& product, DType dtype, std::int64_t threads,
                  templates::ProductArguments& arguments) {
  const PanelSizes sizes(dtype);
  const bool is_packed = arguments.method == Method::packed;
  const bool keeps_sums = element_size(dtype) != sizes.sum_bytes && product.k() > arguments.depth_step;
  const std::int64_t most_rows =
      keeps_sums ? templates::max_kept_rows : (is_packed ? max_packed_rows : max_copying_rows);
  std::int64_t down = divide_up(product.m(), most_rows);
  const auto tasks = [&] { return product.batch * down * divide_up(product.n(), arguments.tile_columns); };
  const std::int64_t wanted = threads == 1 ? 1 : tasks_per_thread * threads;
  arguments.tile_columns = 2 * sizes.group;
  if (tasks() < wanted) arguments.tile_columns = sizes.group;
  // Tasks in one column each copy the same blocks, so low ones are only for threads that would be idle.
  const std::int64_t cheap_rows = is_packed ? chunk_rows : max_packed_rows;
  const auto is_even = [&] {
    return tasks() % threads == 0 &&
           (product.n() % sizes.group == 0 || product.n() < sizes.group || down > 1);
  };
  while (tasks() < wanted && product.m() / (down + 1) >= (is_even() ? cheap_rows : chunk_rows)) ++down;
  arguments.tile_rows = round_up(divide_up(product.m(), down), 6);
}

}  // namespace

double plan_cpu_product(const MergedProduct& product, DType dtype, templates::ProductArguments& arguments) {
  const PanelSizes sizes(dtype);
  arguments.method = method_for(product, sizes);
  arguments.depth_step = sizes.depth_step(product.k());
  arguments.has_dot_instruction = cpu_features().has_pair_dot ? 1 : 0;

  // Sixteen multiplications a cycle, besides reading the operands, perhaps from memory, and writing the
  // result.
  const auto size = [](std::int64_t count) { return static_cast<double>(count); };
  const double results = size(product.m()) * size(product.n());
  const double moved = size(product.m() + product.n()) * size(product.k()) + results;
  const double cycles = size(product.batch) * (results * size(product.k()) / 16 + moved + 200);
  const int threads = cpu_threads_for(cycles);
  if (arguments.method == Method::blocks ||
      (arguments.method == Method::packed && product.m() > templates::max_dot_rows)) {
    share_blocks(product, dtype, threads, arguments);
  } else {
    share_thin(product, sizes, threads, arguments);
  }
  return cycles;
}

void build_weight_packing(RecipeBuilder& builder) { builder.recipe().family = "matmul_pack"; }

Tensor pack_weight(const ProductKernels& kernels, const Matrices& b) {
  const TensorImpl& self = impl(*b.tensor);
  const PanelSizes sizes(self.dtype);
  if (!self.device.is_cpu() || !is_floating_point(self.dtype) || self.numel == 0 || b.columns < sizes.panel)
    return {};
  for (int d = 0; d < b.batch_rank; ++d) {
    if (self.shape[d] != 1 && self.strides[d] != 0) return {};
  }
  const std::int64_t panels = divide_up(b.columns, sizes.panel);
  Tensor packed =
      allocate(kernels.pack.name, {panels, round_up(b.rows, 2), sizes.panel}, self.dtype, self.device);
  Call(kernels.pack, self.device)
      .table(*b.tensor)
      .written_table(packed)
      .promoted(self.dtype)
      .run_template(
          {.tasks = panels, .cycles = static_cast<double>(packed.numel())},
          templates::PackArguments{.n = b.columns, .k = b.rows, .b = {b.row_stride, b.column_stride}});
  return packed;
}

}  // namespace kiln::launch
