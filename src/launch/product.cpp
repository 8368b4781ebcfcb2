#include "launch/product.h"

#include <algorithm>
#include <utility>

#include "core/promotion.h"
#include "launch/product_parts.h"
#include "launch/steps/product_work.h"
#include "launch/warm/notes.h"

namespace kiln::launch {
namespace {

/// `back` counts from the last batch dimension.
std::int64_t batch_stride(const Matrices& matrices, int back) {
  const int dim = matrices.batch_rank - 1 - back;
  const TensorImpl& self = impl(*matrices.tensor);
  return dim < 0 || self.shape[dim] == 1 ? 0 : self.strides[dim];
}

/// Whether a GPU's template does little but read `b`, once and in order.
bool is_thin_for_cuda(const MergedProduct& product) {
  return product.m() <= cuda_dot_rows && product.b.row_stride == 1 && product.k() >= 32;
}

void run_tiles(Call& call, const MergedProduct& product, const TensorImpl& out) {
  static_assert(templates::max_batch_rank >= max_rank);
  const auto steps = [](const Matrices& of) { return templates::Steps{of.row_stride, of.column_stride}; };
  const bool is_thin = is_thin_for_cuda(product);
  templates::ProductArguments arguments{
      .m = product.m(),
      .n = product.n(),
      .k = product.k(),
      .a = steps(product.a),
      .b = steps(product.b),
      .addend = steps(product.addend),
      .method = is_thin ? templates::Method::dots : templates::Method::blocks,
      .tile_rows = cuda_tile_size,
      .tile_columns = is_thin ? jit::cuda_block_threads / 32 : cuda_tile_size,
      .depth_step = 0,
      .has_dot_instruction = 0,
      .epilogue = product.epilogue,
      .batch_rank = product.rank,
      .batch = {}};
  for (int d = 0; d < product.rank; ++d) {
    const BatchAxis& axis = product.axes[d];
    arguments.batch[d] = {.size = axis.size, .a_stride = axis.a_stride, .b_stride = axis.b_stride};
  }
  const bool has_cpu_work = out.device.is_cpu() && out.numel != 0;
  const double cycles = has_cpu_work ? plan_cpu_product(product, out.dtype, arguments) : 0;
  const std::int64_t tiles = product.batch * divide_up(product.m(), arguments.tile_rows) *
                             divide_up(product.n(), arguments.tile_columns);
  const Geometry geometry{.tasks = tiles, .cycles = cycles, .grid = grid_of(tiles)};
  call.run_template(geometry, arguments);
}

bool takes_epilogue(const MergedProduct& product, const TensorImpl& out) {
  return out.device.is_cpu() && out.numel > 1 && out.shape.back() == product.n();
}

}  // namespace

MergedProduct::MergedProduct(const Product& product, const Tensor& out, int batch_rank) : Product(product) {
  for (int back = 0; back < batch_rank; ++back) {
    const BatchAxis axis{impl(out).shape[batch_rank - 1 - back], batch_stride(a, back), batch_stride(b, back),
                         batch * m() * n()};
    if (axis.size == 1) continue;
    const bool continues_rows = m() == 1 || axis.a_stride == m() * a.row_stride;
    if (rank == 0 && axis.b_stride == 0 && continues_rows && addend.row_stride == 0) {
      // Matrices that share `b` and lie one below the other are one taller matrix.
      if (m() == 1) a.row_stride = axis.a_stride;
      a.rows *= axis.size;
      continue;
    }
    batch *= axis.size;
    BatchAxis& last = axes[std::max(rank - 1, 0)];
    if (rank > 0 && axis.a_stride == last.size * last.a_stride &&
        axis.b_stride == last.size * last.b_stride) {
      last.size *= axis.size;
    } else {
      axes[rank++] = axis;
    }
  }
  // One column and one row have the same layout, and the kernels are better at a row.
  if (n() == 1 && a.tensor->dtype() == b.tensor->dtype()) {
    is_transposed = true;
    b = std::exchange(a, b.transposed()).transposed();
    addend = addend.transposed();
    for (int d = 0; d < rank; ++d) std::swap(axes[d].a_stride, axes[d].b_stride);
  }
}

void build_product(RecipeBuilder& builder) {
  builder.recipe().family = "matmul";
  builder.recipe().constants = {{"cuda_tile_size", cuda_tile_size}, {"cuda_dot_rows", cuda_dot_rows}};
}

bool multiply(const ProductKernels& kernels, const Product& given, const Tensor& out, int batch_rank) {
  if (ProductWork::defer(kernels, given, out, batch_rank)) return false;
  const TensorImpl& self = impl(out);
  MergedProduct product(given, out, batch_rank);
  const bool is_mixed = given.b.tensor->dtype() != self.dtype;

  // A reduction shares one long sum among threads, and adds it pairwise.
  if (self.numel == 1 && !is_mixed && !product.adds() && product.alpha.to<double>() == 1) {
    const Dims depth(product.k());
    const Dims steps[] = {product.a.column_stride, product.b.row_stride};
    const Dims none;
    Call dot(kernels.dot, self.device);
    dot.input(*product.a.tensor, {&depth, &steps[0]}).input(*product.b.tensor, {&depth, &steps[1]});
    dot.output(out, {&none, &none}).reduce(depth, all_dims(1));
    return false;
  }

  // Naming the tensors also ties them to the stream, should a library do the work.
  const DType number_dtype = compute_dtype(self.dtype);
  Call tiles(kernels.tiles, self.device);
  tiles.table(*product.a.tensor)
      .table(product.packed_b != nullptr ? *product.packed_b : *product.b.tensor)
      .table(product.adds() ? *product.addend.tensor : out);
  tiles.written_table(out)
      .number(product.alpha, number_dtype)
      .number(product.beta, number_dtype)
      .promoted(self.dtype);
  tiles.note();
  // The library needs one dtype, and converting `b` for it would move more bytes than a thin product does.
  if (!is_mixed || !is_thin_for_cuda(product)) {
    if (is_noting()) note_library_product(kernels, given, out, batch_rank);
    if (self.device.is_cuda() && run_library_product(kernels, given, out, batch_rank)) return false;
  }
  if (!takes_epilogue(product, self)) product.epilogue = {};
  run_tiles(tiles, product, self);
  return product.epilogue.apply != nullptr;
}

}  // namespace kiln::launch
