#include "ops/tensor/copy_all.h"

#include <algorithm>
#include <array>
#include <optional>
#include <vector>

#include "launch/call.h"
#include "ops/tensor/copies.h"
#include "templates/arguments/copies.h"

namespace kiln::ops {
namespace {

using templates::CopyEntry;

/// As in `copy_all_line`.
constexpr std::size_t copy_tables = 38;
static_assert(copy_tables <= launch::Signature::max_slots);
/// Beyond this, the tiles of the copy kernel save more than its launch costs.
constexpr std::int64_t max_transposed_elements = 1 << 18;

void build_copies(launch::RecipeBuilder& builder) { builder.recipe().family = "copies"; }

constexpr launch::Definition copies_definition = [] {
  launch::Definition definition = launch::define<build_copies>("copy", "all");
  definition.only_on = jit::Platform::cuda;
  return definition;
}();

const launch::Registration copy_all_registration{&copies_definition};

/// Without its tables and blocks. Nothing where the copy kernel suits the pair better.
std::optional<CopyEntry> entry_for(const TensorImpl& target, const TensorImpl& source) {
  const auto element = static_cast<std::int64_t>(element_size(target.dtype));
  if (source.dtype != target.dtype || target.numel > INT32_MAX / element) return {};
  const launch::View views[] = {{0, source.layout(), source.dtype, false},
                                {0, target.layout(), target.dtype, false}};
  launch::Space space;
  classify(target.shape, views, 1, std::nullopt, space);
  if (space.variant.form == jit::Form::tiled && target.numel > max_transposed_elements) return {};

  const bool is_dense = space.axes[0].strides[0] == 1 && space.axes[0].strides[1] == 1;
  if (space.rank - (is_dense ? 1 : 0) > templates::max_copy_axes) return {};
  CopyEntry entry{};
  entry.target_offset = target.offset * element;
  entry.source_offset = source.offset * element;
  entry.bytes = static_cast<unsigned>(target.numel * element);
  entry.run = static_cast<unsigned>(is_dense ? space.axes[0].size * element : element);
  unsigned multiples = entry.run | 16U;
  for (int d = is_dense ? 1 : 0; d < space.rank; ++d) {
    const launch::Axis& axis = space.axes[d];
    const auto [least, greatest] = std::minmax(axis.strides[0], axis.strides[1]);
    if (least < 0 || greatest > INT32_MAX / element) return {};
    auto& own = entry.axes[entry.rank++];
    own = {static_cast<unsigned>(axis.size), static_cast<unsigned>(axis.strides[1] * element),
           static_cast<unsigned>(axis.strides[0] * element)};
    multiples |= own.target_stride | own.source_stride;
  }
  entry.widest = static_cast<unsigned char>(multiples & -multiples);
  return entry;
}

class CopyBatch {
 public:
  void add(const CopyPair& pair, CopyEntry entry) {
    const std::size_t missing =
        (find(pair.target) == tables_.size() ? 1 : 0) + (find(pair.source) == tables_.size() ? 1 : 0);
    if (arguments_.count == templates::max_copies || tables_.size() + missing > copy_tables) submit();
    entry.target_table = table_for(pair.target);
    entry.source_table = table_for(pair.source);
    is_written_.at(entry.target_table) = true;
    blocks_ += launch::divide_up(entry.bytes, std::int64_t{templates::block_pieces} * entry.widest);
    entry.blocks_end = blocks_;
    arguments_.entries[arguments_.count++] = entry;
  }

  void submit() {
    if (arguments_.count == 0) return;
    launch::Call call(copies_definition, tables_[0].device());
    // Every launch has all the tables, so that one kernel serves.
    for (std::size_t i = 0; i < copy_tables; ++i)
      is_written_[i] ? call.written_table(tables_[i]) : call.table(tables_[std::min(i, tables_.size() - 1)]);
    call.promoted(uint8).run_template({.grid = {blocks_, 1, 1}}, arguments_);
    *this = {};
  }

 private:
  std::size_t find(const Tensor& tensor) const {
    const Storage* storage = impl(tensor).storage;
    const auto shares = [&](const Tensor& table) { return impl(table).storage == storage; };
    return std::find_if(tables_.begin(), tables_.end(), shares) - tables_.begin();
  }

  unsigned char table_for(const Tensor& tensor) {
    const std::size_t table = find(tensor);
    if (table == tables_.size()) {
      const auto bytes = static_cast<std::int64_t>(impl(tensor).storage->bytes());
      tables_.push_back(alias("copy", tensor, bytes, 1, 0, uint8));
    }
    return static_cast<unsigned char>(table);
  }

  templates::CopyArguments arguments_{};
  std::vector<Tensor> tables_;
  std::array<bool, copy_tables> is_written_{};
  std::uint32_t blocks_ = 0;
};

}  // namespace

void copy_all(std::span<const CopyPair> pairs) {
  CopyBatch batch;
  for (const CopyPair& pair : pairs) {
    const TensorImpl& target = impl(pair.target);
    const bool may_join = pairs.size() > 1 && target.device.is_cuda() && target.numel != 0;
    if (const std::optional<CopyEntry> entry =
            may_join ? entry_for(target, impl(pair.source)) : std::nullopt) {
      // Another size, or the CPU, runs the copy kernel.
      launch::Call(copy_definition, target.device).input(pair.source).output(pair.target).note();
      batch.add(pair, *entry);
    } else {
      copy_into(pair.target, pair.source);
    }
  }
  batch.submit();
}

}  // namespace kiln::ops
