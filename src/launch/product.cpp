#include "launch/product.h"

#include "backends/gemm.h"
#include "core/promotion.h"
#include "launch/trace.h"
#include "launch/warm/notes.h"
#include "launch/warm/shapes.h"
#include "templates/arguments/matmul.h"

namespace kiln::launch {
namespace {

// The most that one task of the CPU's template computes, and the most rows of `a` that it can copy.
constexpr std::int64_t cpu_tile_size = 264 * 64;
constexpr std::int64_t cpu_tile_columns = 128;
constexpr std::int64_t cpu_copied_rows = 96;
/// The side of one block's tile.
constexpr std::int64_t cuda_tile_size = 64;

/// Multiplications in one matrix product below which oneDNN's set-up costs more than its kernels gain.
constexpr double min_onednn_work = 1 << 28;

struct BatchAxis {
  std::int64_t size = 1;
  std::int64_t a_stride = 0;
  std::int64_t b_stride = 0;
  std::int64_t out_stride = 0;
};

/// A product with its batch dimensions merged, fastest first.
struct Merged : Product {
  Merged(const Product& product, const Tensor& out, int batch_rank);

  std::int64_t m() const { return a.rows; }
  std::int64_t n() const { return b.columns; }
  std::int64_t k() const { return a.columns; }
  double work_of_one() const {
    return static_cast<double>(m()) * static_cast<double>(n()) * static_cast<double>(k());
  }
  bool adds() const { return beta.to<double>() != 0; }

  std::int64_t batch = 1;
  int rank = 0;
  BatchAxis axes[max_rank];
};

/// `back` counts from the last batch dimension.
std::int64_t batch_stride(const Matrices& matrices, int back) {
  const int dim = matrices.batch_rank - 1 - back;
  const TensorImpl& self = impl(*matrices.tensor);
  return dim < 0 || self.shape[dim] == 1 ? 0 : self.strides[dim];
}

Merged::Merged(const Product& product, const Tensor& out, int batch_rank) : Product(product) {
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
  if (n() == 1) {
    b = std::exchange(a, b.transposed()).transposed();
    addend = addend.transposed();
    for (int d = 0; d < rank; ++d) std::swap(axes[d].a_stride, axes[d].b_stride);
  }
}

/// Nothing when neither the rows nor the columns are dense and apart.
std::optional<backend::GemmOperand> as_operand(const Matrices& matrices) {
  for (const bool transposed : {false, true}) {
    const Matrices seen = transposed ? matrices.transposed() : matrices;
    const std::int64_t leading = seen.rows == 1 ? seen.columns : seen.row_stride;
    if ((seen.columns == 1 || seen.column_stride == 1) && leading >= seen.columns)
      return backend::GemmOperand{impl(*matrices.tensor).data(), transposed, leading};
  }
  return std::nullopt;
}

/// The same matrices in a layout that a library takes: as they are, or copied into `copy`.
Matrices for_library(const Matrices& matrices, const Definition& copy_definition, Tensor& copy) {
  if (as_operand(matrices)) return matrices;
  const TensorImpl& self = impl(*matrices.tensor);
  Dims shape;
  Dims strides;
  for (int d = 0; d < matrices.batch_rank; ++d) {
    shape.push_back(self.strides[d] == 0 ? 1 : self.shape[d]);
    strides.push_back(self.strides[d]);
  }
  shape.push_back(matrices.rows);
  shape.push_back(matrices.columns);
  strides.push_back(matrices.row_stride);
  strides.push_back(matrices.column_stride);
  copy = allocate_strided(shape, contiguous_strides(shape), self.dtype, self.device);
  Call(copy_definition, self.device).input(*matrices.tensor, {&shape, &strides}).output(copy).map(shape);
  return {&copy, matrices.batch_rank, matrices.rows, matrices.columns, matrices.columns, 1};
}

/// A library takes one batch axis. It gets the longest, and the host walks the others.
const BatchAxis& longest_axis(const Merged& product) {
  return *std::max_element(product.axes, product.axes + product.rank,
                           [](const auto& x, const auto& y) { return x.size < y.size; });
}

/// One call of a library, without its addend. Nothing when merging has made rows overlap, as those of an
/// expanded batch do.
std::optional<backend::Gemm> as_gemm(const Merged& product, const TensorImpl& out) {
  std::optional<backend::GemmOperand> a = as_operand(product.a);
  std::optional<backend::GemmOperand> b = as_operand(product.b);
  if (!a || !b) return std::nullopt;
  const BatchAxis& axis = longest_axis(product);
  a->batch_stride = axis.a_stride;
  b->batch_stride = axis.b_stride;
  return backend::Gemm{.dtype = out.dtype,
                       .batch = axis.size,
                       .m = product.m(),
                       .n = product.n(),
                       .k = product.k(),
                       .a = *a,
                       .b = *b,
                       .out = {.data = out.data(), .leading = product.n(), .batch_stride = axis.out_stride},
                       .alpha = product.alpha.to<double>(),
                       .beta = product.beta.to<double>()};
}

/// Whether cuBLASLt can add the addend as it writes the result.
bool adds_bias(const Product& product) {
  return product.beta.to<double>() == 1 && product.addend.row_stride == 0 &&
         product.addend.column_stride == 1;
}

bool submit_batches(backend::Stream& stream, const backend::Gemm& gemm, const Merged& product) {
  const BatchAxis* longest = &longest_axis(product);
  const auto submit = stream.device().is_cuda() ? backend::cuda::submit_gemm : backend::cpu::submit_gemm;
  for (std::int64_t call = 0; call < product.batch / longest->size; ++call) {
    backend::Gemm part = gemm;
    std::int64_t rest = call;
    for (const BatchAxis& axis : std::span(product.axes, product.rank)) {
      if (&axis == longest) continue;
      const std::int64_t bytes = rest % axis.size * element_size(gemm.dtype);
      rest /= axis.size;
      part.a.data += bytes * axis.a_stride;
      part.b.data += bytes * axis.b_stride;
      part.out.data += bytes * axis.out_stride;
    }
    if (!submit(stream, part)) return false;
  }
  return true;
}

bool suits_library(const Merged& product, const TensorImpl& out) {
  if (out.numel == 0 || product.k() == 0 || thread_options().general_only) return false;
  if (out.device.is_cuda()) return backend::cuda::has_gemm(out.dtype);
  return product.work_of_one() >= min_onednn_work && backend::cpu::has_gemm(out.dtype);
}

/// The product with operands that a library takes, which `copies` may hold.
Merged merge_for_library(const ProductKernels& kernels, Product given, const Tensor& out, int batch_rank,
                         std::array<Tensor, 2>& copies) {
  given.a = for_library(given.a, kernels.copy, copies[0]);
  given.b = for_library(given.b, kernels.copy, copies[1]);
  return {given, out, batch_rank};
}

/// Tells the manifest what cuBLASLt would be asked, whichever device this is.
void record_product(const ProductKernels& kernels, const Product& given, const Tensor& out, int batch_rank) {
  const TensorImpl& self = impl(out);
  if (self.numel == 0 || given.a.columns == 0 || !is_floating_point(self.dtype)) return;
  std::array<Tensor, 2> copies;
  const Merged product = merge_for_library(kernels, given, out, batch_rank, copies);
  if (const auto gemm = as_gemm(product, self)) note_shape(kernels.tiles, *gemm, adds_bias(product));
}

bool run_library(const ProductKernels& kernels, const Product& given, const Tensor& out, int batch_rank) {
  const TensorImpl& self = impl(out);
  std::array<Tensor, 2> copies;
  const Merged product = merge_for_library(kernels, given, out, batch_rank, copies);
  std::optional<backend::Gemm> gemm = as_gemm(product, self);
  if (!gemm) return false;

  const Matrices& addend = product.addend;
  if (self.device.is_cuda() && adds_bias(product)) {
    gemm->bias = impl(*addend.tensor).data();
    gemm->beta = 0;
  } else if (product.adds()) {
    Call(kernels.copy, self.device).input(*addend.tensor).output(out).map(self.shape);
  }
  backend::Stream& stream = backend::current_stream(self.device);
  for (const Tensor& copy : copies) {
    if (copy.defined()) impl(copy).storage->mark_use(stream);
  }
  return submit_batches(stream, *gemm, product);
}

struct TileShape {
  std::int64_t rows;
  std::int64_t columns;
};

/// Tiles of equal heights, since each thread gets an equal count of them. Where the kernel reads `a` in
/// place, tall ones share each copy of a panel of `b` among more rows.
TileShape cpu_tile(const Merged& product, DType dtype, double cycles) {
  constexpr std::int64_t strip = 6;
  const bool is_tall = dtype == compute_dtype(dtype) && is_floating_point(dtype) &&
                       product.a.column_stride == 1 && product.m() > 2 * strip;
  const std::int64_t columns = is_tall ? cpu_tile_columns / 2 : cpu_tile_columns;
  const std::int64_t across = std::max<std::int64_t>(product.batch * divide_up(product.n(), columns), 1);
  const std::int64_t least = divide_up(product.m(), is_tall ? cpu_tile_size / columns : cpu_copied_rows);
  const std::int64_t down = std::max({least, divide_up(cpu_threads_for(cycles), across), std::int64_t{1}});
  return {strip * std::max<std::int64_t>(divide_up(product.m(), down * strip), 1), columns};
}

void run_tiles(Call& call, const Merged& product, const TensorImpl& out) {
  // Sixteen multiplications a cycle, unless reading the operands and writing the result takes longer.
  const auto size = [](std::int64_t count) { return static_cast<double>(count); };
  const double moved = size(product.m() + product.n()) * size(product.k()) + size(product.m() * product.n());
  const double cycles = size(product.batch) * (product.work_of_one() / 16 + moved / 2);
  const TileShape tile =
      out.device.is_cuda() ? TileShape{cuda_tile_size, cuda_tile_size} : cpu_tile(product, out.dtype, cycles);
  static_assert(templates::max_batch_rank >= max_rank);
  const auto steps = [](const Matrices& of) { return templates::Steps{of.row_stride, of.column_stride}; };
  templates::ProductArguments arguments{.m = product.m(),
                                        .n = product.n(),
                                        .k = product.k(),
                                        .a = steps(product.a),
                                        .b = steps(product.b),
                                        .addend = steps(product.addend),
                                        .tile_rows = tile.rows,
                                        .tile_columns = tile.columns,
                                        .batch_rank = product.rank,
                                        .batch = {}};
  for (int d = 0; d < product.rank; ++d) {
    const BatchAxis& axis = product.axes[d];
    arguments.batch[d] = {.size = axis.size, .a_stride = axis.a_stride, .b_stride = axis.b_stride};
  }
  const std::int64_t tiles =
      product.batch * divide_up(product.m(), tile.rows) * divide_up(product.n(), tile.columns);
  const Geometry geometry{
      .tasks = tiles,
      .cycles = cycles,
      .grid = {static_cast<std::uint32_t>(std::min<std::int64_t>(tiles, INT32_MAX)), 1, 1}};
  call.run_template(geometry, arguments);
}

}  // namespace

void build_product(RecipeBuilder& builder) {
  builder.recipe().family = "matmul";
  builder.recipe().constants = {{"cpu_tile_size", cpu_tile_size},
                                {"cpu_copied_rows", cpu_copied_rows},
                                {"cpu_tile_columns", cpu_tile_columns},
                                {"cuda_tile_size", cuda_tile_size}};
}

void multiply(const ProductKernels& kernels, const Product& given, const Tensor& out, int batch_rank) {
  const TensorImpl& self = impl(out);
  const Merged product(given, out, batch_rank);

  // A reduction shares one long sum among threads, and adds it pairwise.
  if (self.numel == 1 && !product.adds() && product.alpha.to<double>() == 1) {
    const Dims depth(product.k());
    const Dims steps[] = {product.a.column_stride, product.b.row_stride};
    const Dims none;
    Call dot(kernels.dot, self.device);
    dot.input(*product.a.tensor, {&depth, &steps[0]}).input(*product.b.tensor, {&depth, &steps[1]});
    return dot.output(out, {&none, &none}).reduce(depth, all_dims(1));
  }

  // Naming the tensors also ties them to the stream, should a library do the work.
  const DType number_dtype = compute_dtype(self.dtype);
  Call tiles(kernels.tiles, self.device);
  tiles.table(*product.a.tensor)
      .table(*product.b.tensor)
      .table(product.adds() ? *product.addend.tensor : out);
  tiles.table(out)
      .number(product.alpha, number_dtype)
      .number(product.beta, number_dtype)
      .promoted(self.dtype);
  tiles.note();
  if (is_noting()) record_product(kernels, given, out, batch_rank);
  if (suits_library(product, self) && run_library(kernels, given, out, batch_rank)) return;
  run_tiles(tiles, product, self);
}

}  // namespace kiln::launch
