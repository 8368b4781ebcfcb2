#include "launch/quantised.h"

#include <algorithm>

#include "launch/cpu_features.h"
#include "launch/product_parts.h"
#include "launch/steps/quantised_work.h"
#include "templates/arguments/quantised.h"

namespace kiln::launch {
namespace {

/// Each task rounds its rows of the input anew, so tasks are wide, and the columns are cut only to give every
/// thread an equal share, or a few.
void share_quantised(int threads, templates::ProductArguments& arguments) {
  const std::int64_t down = divide_up(arguments.m, templates::max_quantised_rows);
  arguments.tile_rows =
      arguments.m <= templates::max_quantised_rows ? arguments.m : templates::max_quantised_rows;
  const std::int64_t rounds = std::clamp<std::int64_t>(arguments.n / (threads * 1024), 1, 16);
  const std::int64_t parts = threads == 1 || down >= 8 * threads ? 1 : threads * rounds;
  const std::int64_t columns = std::min<std::int64_t>(divide_up(arguments.n, parts), 1 << 24);
  arguments.tile_columns = divide_up(columns, templates::quantised_panel) * templates::quantised_panel;
}

}  // namespace

void build_quantisation(RecipeBuilder& builder) { builder.recipe().family = "quantise"; }

void build_quantised_product(RecipeBuilder& builder) {
  build_product(builder);
  builder.recipe().family = "quantised_product";
}

void quantise(const Definition& definition, const Tensor& weight, const Tensor& values,
              const Tensor& scales) {
  const TensorImpl& self = impl(weight);
  const Geometry geometry{.tasks = scales.numel(),
                          .cycles = 4 * static_cast<double>(values.numel()),
                          .grid = grid_of(divide_up(scales.numel(), jit::cuda_block_threads))};
  Call(definition, self.device)
      .table(weight)
      .written_table(values)
      .written_table(scales)
      .promoted(self.dtype)
      .run_template(geometry,
                    templates::PackArguments{
                        .n = self.shape[0], .k = self.shape[1], .b = {self.strides[1], self.strides[0]}});
}

bool multiply_quantised(const Definition& definition, const QuantisedProduct& product, const Tensor& out) {
  if (QuantisedWork::defer(definition, product, out)) return false;
  const TensorImpl& self = impl(out);
  const Matrices& a = product.a;
  const CpuFeatures& features = cpu_features();
  const bool is_thin = a.rows <= cuda_dot_rows;
  templates::ProductArguments arguments{
      .m = a.rows,
      .n = self.shape.back(),
      .k = a.columns,
      .a = {a.row_stride, a.column_stride},
      .b = {0, 0},
      .addend = {0, product.bias != nullptr ? impl(*product.bias).strides[0] : 0},
      .method = is_thin ? templates::Method::dots : templates::Method::blocks,
      .tile_rows = cuda_tile_size,
      .tile_columns = is_thin ? templates::quantised_panel : cuda_tile_size,
      .depth_step = 0,
      .has_dot_instruction = (features.has_short_dot ? templates::has_narrow_vnni : 0) |
                             (features.has_wide_short_dot ? templates::has_wide_vnni : 0),
      .epilogue = self.device.is_cpu() ? product.epilogue : templates::Epilogue{},
      .batch_rank = 0,
      .batch = {}};
  // The weight comes from memory, at about a byte in a cycle for the first tens of kilobytes.
  const double cycles = static_cast<double>(product.values->numel()) * (1 + static_cast<double>(a.rows) / 24);
  if (self.device.is_cpu() && self.numel != 0) share_quantised(cpu_threads_for(cycles), arguments);
  // Beyond several rounds, a GPU's blocks take more tiles each.
  const std::int64_t most_blocks = std::int64_t{64} * backend::device_info(self.device).multiprocessors;
  const std::int64_t tiles =
      divide_up(arguments.m, arguments.tile_rows) * divide_up(arguments.n, arguments.tile_columns);
  Call(definition, self.device)
      .table(*a.tensor)
      .table(*product.values)
      .table(product.bias != nullptr ? *product.bias : out)
      .written_table(out)
      .table(*product.scales)
      .number(1, float32)
      .number(product.bias != nullptr ? 1 : 0, float32)
      .promoted(self.dtype)
      .run_template({.tasks = tiles, .cycles = cycles, .grid = grid_of(std::min(tiles, most_blocks))},
                    arguments);
  return arguments.epilogue.apply != nullptr;
}

}  // namespace kiln::launch
