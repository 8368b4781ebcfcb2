// Sorting. One pass sorts runs of each row, and each later pass merges neighbouring runs. A run keeps only
// its first k elements, so that topk has little to merge.

#include "ops/indexing/sort.h"

#include <bit>

#include "ops/indexing/candidates.h"
#include "ops/indexing/passes.h"
#include "ops/indexing/selection.h"
#include "ops/tensor/copies.h"
#include "templates/arguments/sort.h"

namespace kiln {
namespace {

using launch::divide_up;

/// The first pass's runs fit a CPU's first cache, and a GPU block's shared memory.
constexpr std::int64_t run_length = 2048;
/// What one task or thread of a merge writes.
constexpr std::int64_t cpu_segment = 4096;
constexpr std::int64_t gpu_segment = 8;
/// From here on, finding one rank by counting is quicker than sorting up to it.
constexpr std::int64_t min_selected_length = 48;

void build_sort(launch::RecipeBuilder& builder) {
  builder.recipe().family = "sort";
  builder.recipe().constants = {
      {"run_length", run_length}, {"cpu_segment", cpu_segment}, {"gpu_segment", gpu_segment}};
}

constexpr launch::Definition sort_definition = launch::define<build_sort>("sort").with_companions(
    "topk(table {0}, table int64, table {0}, table int64) as {0}");

const launch::Registration sort_registration{&sort_definition};

/// Sorted runs: integers that order as the values do, and the values' positions in their row.
struct Runs {
  Tensor keys;
  Tensor positions;
};

class Sorter {
 public:
  Sorter(OpName op, const ops::Candidates& input, std::int64_t k, bool descending)
      : op_(op), input_(input.values), positions_(input.positions), k_(k), descending_(descending) {
    const ops::Lines lines(input_.shape(), impl(input_).rank() - 1);
    rows_ = k == 0 ? 0 : lines.outer;
    length_ = lines.length;
  }

  /// Writes the positions of each row's first k values.
  void run(const Tensor& result) const {
    const Runs last{no_keys(), result};
    Runs from{last.keys, positions_.defined() ? positions_ : result};
    Runs spare;
    for (std::int64_t span = run_length; span < length_; span *= 2) {
      // No pass keeps more than the one before, so two buffers serve them all.
      if (!spare.keys.defined()) {
        const std::int64_t kept =
            rows_ * (length_ / span * std::min(k_, span) + std::min(k_, length_ % span));
        spare = {allocate(op_, kept, last.keys.dtype(), input_.device()),
                 allocate(op_, kept, int64, input_.device())};
      }
      pass(span, from, spare);
      std::swap(from, spare);
      if (span == run_length) spare = {};
    }
    pass(std::max(run_length, rounded_up(length_)), from, last);
  }

  /// Writes the position of each row's k-th value alone. Only the CPU's kernel can.
  void select(const Tensor& result) const {
    const Runs none{no_keys(), result};
    launch_pass({.tasks = rows_, .cycles = 8 * static_cast<double>(input_.numel())}, none, none,
                {.rows = rows_,
                 .length = length_,
                 .k = k_,
                 .descending = descending_,
                 .span = 0,
                 .width = 0,
                 .has_positions = false,
                 .selects = true});
  }

 private:
  Tensor no_keys() const {
    return allocate(op_, 0, element_size(input_.dtype()) == 8 ? int64 : int32, input_.device());
  }

  static std::int64_t rounded_up(std::int64_t count) {
    return static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(count)));
  }

  /// Makes runs that each stand for `span` elements of the input.
  void pass(std::int64_t span, const Runs& from, const Runs& to) const {
    const std::int64_t runs = rows_ * divide_up(length_, span);
    const std::int64_t width = std::min(rounded_up(length_), run_length);
    const std::int64_t kept = std::min(k_, span);
    const launch::Geometry geometry =
        span == run_length ? ops::geometry_for(runs, 16 * rows_ * length_,
                                               divide_up(runs * width, run_length) * jit::cuda_block_threads)
                           : ops::geometry_for(runs * divide_up(kept, cpu_segment), 8 * runs * kept,
                                               runs * divide_up(kept, gpu_segment));
    const templates::SortArguments arguments{.rows = rows_,
                                             .length = length_,
                                             .k = k_,
                                             .descending = descending_,
                                             .span = span,
                                             .width = width,
                                             .has_positions = positions_.defined(),
                                             .selects = false};
    launch_pass(geometry, from, to, arguments);
  }

  void launch_pass(const launch::Geometry& geometry, const Runs& from, const Runs& to,
                   const templates::SortArguments& arguments) const {
    launch::Call call(sort_definition, input_.device());
    call.table(input_)
        .table(from.keys)
        .table(from.positions)
        .written_table(to.keys)
        .written_table(to.positions);
    call.promoted(input_.dtype()).run_template(geometry, arguments);
  }

  OpName op_;
  const Tensor& input_;
  const Tensor& positions_;
  std::int64_t k_;
  bool descending_;
  std::int64_t rows_ = 0;
  std::int64_t length_ = 0;
};

/// Fills `indices`, which has the input's shape but for its size along `dim`.
void find_order(OpName op, const Tensor& indices, const Tensor& input, int dim, bool descending) {
  const Tensor rows = alias(input).transpose(dim, -1).contiguous();
  const Tensor wanted = alias(indices).transpose(dim, -1);
  const Tensor found = wanted.is_contiguous() ? wanted : allocate(op, wanted.shape(), int64, input.device());
  const std::int64_t k = size_at(indices.shape(), dim);
  const ops::Candidates candidates = ops::candidates_for(op, rows, k, descending);
  Sorter(op, candidates, k, descending).run(found);
  if (!found.is_same(wanted)) ops::copy_into(wanted, found);
}

Tensor sorted_order(OpName op, const Tensor& input, int dim, bool descending) {
  Tensor indices = allocate_like(input, int64);
  find_order(op, indices, input, dim, descending);
  return indices;
}

ValuesIndices with_values(const Tensor& input, int dim, const Tensor& indices) {
  ops::Selection selection = ops::Selection::along(dim, indices.shape());
  selection.is_distinct = true;
  return {ops::read_selected(ops::gather_definition, input, selection, {indices}, indices.stride()), indices};
}

}  // namespace

Tensor ops::position_of_rank(OpName op, const Tensor& input, int dim, std::int64_t rank) {
  const Tensor rows = alias(input).movedim(dim, -1).contiguous();
  const bool selects = rows.device().is_cpu() && rows.size(-1) >= min_selected_length;
  Dims shape = rows.shape();
  shape[shape.size() - 1] = selects ? 1 : rank + 1;
  const Tensor found = allocate(op, shape, int64, rows.device());
  if (selects) {
    const Candidates all{rows, Tensor()};
    Sorter(op, all, rank + 1, false).select(found);
  } else {
    find_order(op, found, rows, shape.size() - 1, false);
  }
  return found.narrow(-1, shape.back() - 1, 1).movedim(-1, dim);
}

Tensor Tensor::argsort(std::int64_t dim, bool descending) const {
  constexpr OpName op = "argsort";
  return sorted_order(op, *this, wrap_dim(op, dim, impl(*this, op).rank()), descending);
}

ValuesIndices Tensor::sort(std::int64_t dim, bool descending) const {
  constexpr OpName op = "sort";
  const int along = wrap_dim(op, dim, impl(*this, op).rank());
  return with_values(*this, along, sorted_order(op, *this, along, descending));
}

ValuesIndices Tensor::topk(std::int64_t k, std::int64_t dim, bool largest, bool /*sorted*/) const {
  constexpr OpName op = "topk";
  const TensorImpl& self = impl(*this, op);
  const int along = wrap_dim(op, dim, self.rank());
  if (self.dtype == bool_) fail(op, "bool is not supported; convert to an integer dtype");
  if (k < 0 || k > size_at(self.shape, along))
    fail(op, "k must be from 0 to the size of dimension {} of shape {}, got {}", along, self.shape, k);
  Dims kept = self.shape;
  if (self.rank() > 0) kept[along] = k;
  const Tensor indices = allocate(op, kept, int64, self.device);
  find_order(op, indices, *this, along, largest);
  return with_values(*this, along, indices);
}

}  // namespace kiln
