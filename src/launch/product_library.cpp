// Matrix products by cuBLASLt.

#include <algorithm>
#include <array>
#include <optional>

#include "backends/gemm.h"
#include "core/promotion.h"
#include "launch/product_parts.h"
#include "launch/trace.h"
#include "launch/warm/dry_run.h"
#include "launch/warm/shapes.h"

namespace kiln::launch {
namespace {

/// Two copies and a call cost as many submissions as this.
constexpr std::int64_t max_library_calls = 3;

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

/// The same matrices, dense and of the result's dtype, in `copy`. With a `batch`, they are repeated to fill
/// it.
Matrices copied(const Matrices& matrices, const Definition& definition, DType dtype, Tensor& copy,
                const Dims* batch = nullptr) {
  const TensorImpl& self = impl(*matrices.tensor);
  const int rank = batch != nullptr ? batch->size() : matrices.batch_rank;
  Dims shape;
  Dims strides;
  for (int d = 0; d < rank; ++d) {
    const int own = d - rank + matrices.batch_rank;
    const bool is_repeated = own < 0 || self.shape[own] == 1 || self.strides[own] == 0;
    shape.push_back(batch != nullptr ? (*batch)[d] : (is_repeated ? 1 : self.shape[own]));
    strides.push_back(is_repeated ? 0 : self.strides[own]);
  }
  // Keeping the order of rows and columns spares the copy a transposition.
  const bool by_columns = matrices.row_stride == 1 && matrices.column_stride != 1;
  const Matrices seen = by_columns ? matrices.transposed() : matrices;
  shape.push_back(seen.rows);
  shape.push_back(seen.columns);
  strides.push_back(seen.row_stride);
  strides.push_back(seen.column_stride);
  Tensor result = allocate_strided(shape, contiguous_strides(shape), dtype, self.device);
  Call(definition, self.device).input(*matrices.tensor, {&shape, &strides}).output(result).map(shape);
  copy = std::move(result);
  const Matrices dense{&copy, rank, seen.rows, seen.columns, seen.columns, 1};
  return by_columns ? dense.transposed() : dense;
}

/// A library takes one batch axis. It gets the longest, and the host walks the others.
const BatchAxis& longest_axis(const MergedProduct& product) {
  return *std::max_element(product.axes, product.axes + product.rank,
                           [](const auto& x, const auto& y) { return x.size < y.size; });
}

/// One call of a library, without its addend. Nothing when merging has made rows overlap, as those of an
/// expanded batch do.
std::optional<backend::Gemm> as_gemm(const MergedProduct& product, const TensorImpl& out) {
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

bool submit_batches(backend::Stream& stream, const backend::Gemm& gemm, const MergedProduct& product) {
  const BatchAxis* longest = &longest_axis(product);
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
    if (!backend::cuda::submit_gemm(stream, part)) return false;
  }
  return true;
}

/// Whether one stride leads through all of an operand's matrices.
bool has_one_axis(const MergedProduct& product, std::int64_t BatchAxis::*stride) {
  for (int d = 1; d < product.rank; ++d) {
    if (product.axes[d].*stride != product.axes[d - 1].*stride * product.axes[d - 1].size) return false;
  }
  return true;
}

/// The product with operands that the library takes in a few calls, which `copies` may hold.
MergedProduct merge_for_library(const ProductKernels& kernels, Product given, const Tensor& out,
                                int batch_rank, std::array<Tensor, 2>& copies) {
  const TensorImpl& self = impl(out);
  const std::array<Matrices*, 2> operands{&given.a, &given.b};
  for (std::size_t i = 0; i < operands.size(); ++i) {
    if (!as_operand(*operands[i]) || operands[i]->tensor->dtype() != self.dtype)
      *operands[i] = copied(*operands[i], kernels.copy, self.dtype, copies[i]);
  }
  const MergedProduct merged(given, out, batch_rank);
  if (merged.batch / longest_axis(merged).size <= max_library_calls) return merged;

  // Heads that are a transposed view of a sequence have two batch axes, which a copy makes one.
  std::array<bool, 2> is_copied{!has_one_axis(merged, &BatchAxis::a_stride),
                                !has_one_axis(merged, &BatchAxis::b_stride)};
  if (merged.is_transposed) std::swap(is_copied[0], is_copied[1]);
  const Dims batch = std::span(self.shape.data(), batch_rank);
  const auto size = [](std::int64_t count) { return static_cast<double>(count); };
  double present = size(self.numel);
  double needed = 0;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    present += size(operands[i]->tensor->numel());
    if (is_copied[i]) needed += size(product(batch)) * size(operands[i]->rows * operands[i]->columns);
  }
  // Repeating a broadcast operand could take any amount of memory, and then the host's loop is the lesser
  // evil.
  if (needed > 2 * present) return merged;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    if (is_copied[i]) *operands[i] = copied(*operands[i], kernels.copy, self.dtype, copies[i], &batch);
  }
  return {given, out, batch_rank};
}

bool suits_library(const Product& product, const TensorImpl& out) {
  return out.numel != 0 && product.a.columns != 0 && is_floating_point(out.dtype);
}

void copy_addend(const ProductKernels& kernels, const Product& product, const Tensor& out) {
  Call(kernels.copy, out.device()).input(*product.addend.tensor).output(out).map(out.shape());
}

}  // namespace

void note_library_product(const ProductKernels& kernels, const Product& given, const Tensor& out,
                          int batch_rank) {
  const TensorImpl& self = impl(out);
  if (!suits_library(given, self)) return;
  // The copies would read what need not be there.
  if (given.packed_b != nullptr && (!as_operand(given.b) || given.b.tensor->dtype() != self.dtype)) return;
  std::array<Tensor, 2> copies;
  const MergedProduct product = merge_for_library(kernels, given, out, batch_rank, copies);
  if (const auto gemm = as_gemm(product, self)) note_shape(kernels.tiles, *gemm, adds_bias(product));
  if (DryRun::is_for_gpu() && product.adds() && !adds_bias(product)) copy_addend(kernels, product, out);
}

bool run_library_product(const ProductKernels& kernels, const Product& given, const Tensor& out,
                         int batch_rank) {
  const TensorImpl& self = impl(out);
  if (!suits_library(given, self) || thread_options().general_only || !backend::cuda::has_gemm(self.dtype))
    return false;
  std::array<Tensor, 2> copies;
  const MergedProduct product = merge_for_library(kernels, given, out, batch_rank, copies);
  std::optional<backend::Gemm> gemm = as_gemm(product, self);
  if (!gemm) return false;

  const Matrices& addend = product.addend;
  if (adds_bias(product)) {
    gemm->bias = impl(*addend.tensor).data();
    gemm->beta = 0;
  } else if (product.adds()) {
    copy_addend(kernels, product, out);
  }
  backend::Stream& stream = backend::current_stream(self.device);
  for (const Tensor& copy : copies) {
    if (copy.defined()) impl(copy).storage->mark_use(stream);
  }
  return submit_batches(stream, *gemm, product);
}

}  // namespace kiln::launch
