// Running sums. Few long lines are cut into chunks: one pass totals each chunk, a second scans the totals,
// and a third scans each chunk from there. The cuts depend on the shape alone, so the thread count changes no
// bit.

#include <bit>

#include "autograd/history.h"
#include "ops/indexing/passes.h"
#include "ops/tensor/copies.h"
#include "templates/arguments/scan.h"

namespace kiln {
namespace {

using launch::divide_up;
using ops::Lines;

/// Neighbouring lines that a CPU task scans together.
constexpr std::int64_t strip_width = 512;
/// Neighbouring elements of a row that a GPU thread scans.
constexpr std::int64_t thread_items = 4;

void build_cumsum(launch::RecipeBuilder& builder) {
  builder.recipe().family = "scan";
  builder.recipe().constants = {{"strip_width", strip_width}, {"thread_items", thread_items}};
}

constexpr launch::Definition cumsum_definition = launch::define<build_cumsum>("cumsum");

const launch::Registration cumsum_registration{&cumsum_definition};

std::int64_t chunk_length_for(const Lines& lines) {
  // A GPU gives a row to many threads, and a column to one.
  const bool are_rows = lines.inner == 1;
  const std::int64_t enough_lines = are_rows ? 64 : 16384;
  const std::int64_t shortest = are_rows ? 16384 : 256;
  constexpr std::int64_t max_chunks = 4096;
  if (lines.outer * lines.inner >= enough_lines) return std::max<std::int64_t>(lines.length, 1);
  return std::max(shortest, divide_up(lines.length, max_chunks));
}

/// Both are contiguous, and may be the same tensor.
void scan(const Tensor& result, const Tensor& input, int dim) {
  const Lines lines(input.shape(), dim);
  const std::int64_t chunk = chunk_length_for(lines);
  const std::int64_t chunks = divide_up(lines.length, chunk);
  const Tensor totals = allocate("cumsum", chunks > 1 ? lines.outer * chunks * lines.inner : 0,
                                 result.is_floating_point() ? float64 : int64, result.device());

  const auto run = [&](templates::ScanPass pass, std::int64_t length, std::int64_t each) {
    const std::int64_t count = divide_up(length, each);
    const std::int64_t pieces = lines.outer * count;
    const auto wanted = static_cast<std::uint64_t>(divide_up(std::min(length, each), thread_items));
    const std::int64_t group = lines.inner == 1
                                   ? std::min<std::int64_t>(static_cast<std::int64_t>(std::bit_ceil(wanted)),
                                                            jit::cuda_block_threads)
                                   : 1;
    const templates::ScanArguments arguments{.pass = pass,
                                             .outer = lines.outer,
                                             .length = length,
                                             .inner = lines.inner,
                                             .chunk_length = each,
                                             .chunks = count,
                                             .group = group};
    launch::Call call(cumsum_definition, result.device());
    call.table(input).table(result).table(totals).promoted(result.dtype());
    call.run_template(ops::geometry_for(pieces * divide_up(lines.inner, strip_width),
                                        2 * lines.outer * length * lines.inner, pieces * lines.inner * group),
                      arguments);
  };
  if (chunks > 1) {
    run(templates::total_chunks, lines.length, chunk);
    run(templates::scan_totals, chunks, chunks);
  }
  run(templates::scan_chunks, lines.length, chunk);
}

/// Nothing is recorded. With `converts`, the input first takes the result's dtype.
Tensor running_sums(OpName op, const Tensor& input, int dim, DType dtype, bool converts) {
  Tensor result = allocate(op, input.shape(), dtype, input.device());
  if (converts && dtype != input.dtype()) {
    ops::copy_into(result, input);
    scan(result, result, dim);
  } else {
    scan(result, input.is_contiguous() ? input : alias(input).contiguous(), dim);
  }
  return result;
}

ops::Derivative derivative(int dim) {
  return [dim](const ops::Backward& backward) -> ops::Gradients {
    return {backward.grad().flip(dim).cumsum(dim).flip(dim)};
  };
}

int checked_dim(OpName op, const Tensor& input, std::int64_t dim, DType dtype) {
  if (dtype == bool_) fail(op, "the sums cannot be bool; give an integer dtype");
  return wrap_dim(op, dim, impl(input).rank());
}

}  // namespace

Tensor Tensor::cumsum(std::int64_t dim, const DTypeOptions& options) const {
  constexpr OpName op = "cumsum";
  const DType own = impl(*this, op).dtype;
  const DType sums = options.dtype.value_or(is_floating_point() ? own : int64);
  const int along = checked_dim(op, *this, dim, sums);
  Tensor result = running_sums(op, *this, along, sums, options.dtype.has_value());
  if (ops::tracks(*this) && result.is_floating_point())
    ops::record(op, {*this}, {result}, {}, derivative(along));
  return result;
}

Tensor Tensor::cumsum_(std::int64_t dim, const DTypeOptions& options) const {
  constexpr OpName op = "cumsum_";
  const DType own = impl(*this, op).dtype;
  if (options.dtype.value_or(own) != own)
    fail(op, "dtype must be the target's {}, got {}", own, *options.dtype);
  const int along = checked_dim(op, *this, dim, own);
  ops::Write write(op, *this);
  if (is_contiguous()) {
    scan(*this, *this, along);
  } else {
    ops::copy_into(*this, running_sums(op, *this, along, own, false));
  }
  if (write.tracks()) write.record({}, derivative(along));
  return *this;
}

}  // namespace kiln
