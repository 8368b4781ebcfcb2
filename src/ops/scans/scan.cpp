// Few long lines are cut into chunks: one pass totals each chunk, a second scans the totals, and a third
// scans each chunk from there. The cuts depend on the shape alone, so the thread count changes no bit.

#include "ops/scans/scan.h"

#include <bit>

#include "ops/indexing/passes.h"
#include "templates/arguments/scan.h"

namespace kiln::ops {
namespace {

using jit::Expr;
using jit::Exprs;
using launch::divide_up;

/// Neighbouring lines that a CPU task scans together.
constexpr std::int64_t strip_width = 512;
/// Neighbouring elements of a row that a GPU thread scans.
constexpr std::int64_t thread_items = 4;
/// The room for one chunk's total, in 8-byte words.
constexpr std::int64_t total_words = 2;

std::int64_t chunk_length_for(const Lines& lines) {
  // A GPU gives a row to many threads, and a column to one.
  const bool are_rows = lines.inner == 1;
  const std::int64_t enough_lines = are_rows ? 64 : 16384;
  const std::int64_t shortest = are_rows ? 16384 : 256;
  constexpr std::int64_t max_chunks = 4096;
  if (lines.outer * lines.inner >= enough_lines) return std::max<std::int64_t>(lines.length, 1);
  return std::max(shortest, divide_up(lines.length, max_chunks));
}

/// The GPU threads that share a chunk of a row.
std::int64_t scan_group_for(std::int64_t chunk_length) {
  const auto wanted = static_cast<std::uint64_t>(divide_up(chunk_length, thread_items));
  return std::min<std::int64_t>(static_cast<std::int64_t>(std::bit_ceil(wanted)), jit::cuda_block_threads);
}

}  // namespace

ScanBuilder::ScanBuilder(launch::RecipeBuilder& builder, ScanTraits traits) : builder_(builder) {
  jit::Recipe& recipe = builder.recipe();
  // The template works these out, in this order.
  for (Expr* given : {&offset_, &position_, &step_, &length_}) {
    recipe.inputs.push_back({.type = jit::Type::i64, .is_counter = true});
    *given = input_value(recipe, recipe.inputs.size() - 1);
  }
  recipe.constants = {{"strip_width", strip_width},
                      {"thread_items", thread_items},
                      {"total_words", total_words},
                      {"is_arithmetic", traits.is_arithmetic},
                      {"is_reversed", traits.is_reversed}};
}

jit::Table ScanBuilder::table(int tensor) const { return builder_.table(tensor < 2 ? tensor : tensor + 1); }

Expr ScanBuilder::read(int tensor) const { return load(table(tensor), offset_); }

Expr ScanBuilder::read_next(int tensor, const Expr& otherwise) const {
  const Expr exists = position_ + 1 < length_;
  return where(exists, load(table(tensor), offset_ + step_, exists), otherwise);
}

Expr ScanBuilder::read_previous(int tensor, const Expr& otherwise) const {
  const Expr exists = position_ > 0;
  return where(exists, load(table(tensor), offset_ - step_, exists), otherwise);
}

void ScanBuilder::write(int tensor, const Expr& value) {
  const jit::Table target = table(tensor);
  builder_.effect(store(target, offset_, cast(value, jit::compute_type(target.type)), 1));
}

Exprs ScanBuilder::accumulate(Exprs values, Exprs identity, launch::RecipeBuilder::Combine combine) {
  Exprs totals = builder_.reduce(std::move(values), std::move(identity), combine);
  builder_.recipe().family = "scan";
  return totals;
}

void run_scan(const launch::Definition& definition, TensorList tensors, int dim) {
  const Tensor& result = tensors[1];
  const Lines lines(result.shape(), dim);
  const std::int64_t chunk = chunk_length_for(lines);
  const std::int64_t chunks = divide_up(lines.length, chunk);
  const Tensor totals =
      allocate(definition.name, chunks > 1 ? lines.outer * chunks * lines.inner * total_words : 0,
               result.is_floating_point() ? float64 : int64, result.device());

  const auto run = [&](templates::ScanPass pass, std::int64_t length, std::int64_t each) {
    const templates::ScanArguments arguments{
        .pass = pass,
        .outer = lines.outer,
        .length = length,
        .inner = lines.inner,
        .chunk_length = each,
        .chunks = divide_up(length, each),
        .group = lines.inner == 1 ? scan_group_for(std::min(length, each)) : 1};
    const std::int64_t pieces = lines.outer * arguments.chunks;
    launch::Call call(definition, result.device());
    call.table(tensors[0]).table(result).table(totals).promoted(result.dtype());
    for (std::size_t i = 2; i < tensors.size(); ++i) call.table(tensors[i]);
    call.run_template(
        geometry_for(pieces * divide_up(lines.inner, strip_width), 2 * lines.outer * length * lines.inner,
                     pieces * lines.inner * arguments.group),
        arguments);
  };
  if (chunks > 1) {
    run(templates::total_chunks, lines.length, chunk);
    run(templates::scan_totals, chunks, chunks);
  }
  run(templates::scan_chunks, lines.length, chunk);
}

Tensor scannable(const Tensor& tensor) { return alias(tensor).contiguous(); }

}  // namespace kiln::ops
