#include "ops/indexing/advanced.h"

#include <algorithm>
#include <array>

#include "core/element.h"
#include "ops/indexing/selection.h"

namespace kiln::ops {
namespace {

/// A mask of another rank stands for another number of index tensors, which are merged two at a time.
constexpr std::string_view merging =
    "index.offsets(int64, number int64, number int64, number int64, "
    "int64, number int64, number int64, number int64) -> int64";

constexpr launch::Definition read_definition = launch::define<build_read>("index").with_companions(merging);
constexpr launch::Definition store_definition =
    launch::define<build_store>("index_put_").with_companions(merging);
constexpr auto merging_and_adding = [] {
  std::array<char, merging.size() + 1 + add_companions.size()> lines{};
  char* end = std::copy(merging.begin(), merging.end(), lines.data());
  *end = '\n';
  std::copy(add_companions.begin(), add_companions.end(), end + 1);
  return lines;
}();
constexpr launch::Definition add_definition =
    launch::define<build_add>("index_put_", "accumulate")
        .with_companions({merging_and_adding.data(), merging_and_adding.size()});

const launch::Registration advanced_registration{&read_definition, &store_definition, &add_definition};

/// Checks each index, and brings it to the tensor's device: as in PyTorch, it may come from the CPU.
void prepare(OpName op, const Tensor& tensor, std::vector<TensorIndex>& indices) {
  for (TensorIndex& index : indices) {
    if (index.tensor.device().is_cpu()) index.tensor = index.tensor.to(tensor.device());
    if (!is_mask(index.tensor)) {
      check_index(op, tensor, index.tensor);
      index.tensor = index.tensor.to(int64);
      continue;
    }
    if (index.tensor.device() != tensor.device())
      fail(op, "the mask is on {} and the tensor on {}; move one with to()", index.tensor.device(),
           tensor.device());
    const Dims& mask = index.tensor.shape();
    if (!std::equal(mask.begin(), mask.end(), tensor.shape().begin() + index.dim))
      fail(op, "a mask of shape {} does not match shape {} from dimension {} on", mask, tensor.shape(),
           index.dim);
  }
}

bool are_one_run(const TensorImpl& tensor, int first, int count) {
  for (int d = first; d + 1 < first + count; ++d) {
    if (tensor.strides[d] != tensor.strides[d + 1] * tensor.shape[d + 1]) return false;
  }
  return true;
}

/// A view of a tensor, and which of its elements the indices choose.
struct Choice {
  Tensor view;
  Selection selection;
  std::vector<Tensor> indices;

  void add(int dim, Tensor index) {
    selection.indexed.push_back(dim);
    indices.push_back(std::move(index));
  }
};

/// A mask's dimensions are flattened where the strides allow, so that it becomes one index tensor.
void add_mask(OpName op, Choice& choice, int dim, const Tensor& mask) {
  const int rank = impl(mask).rank();
  if (are_one_run(impl(choice.view), dim, rank)) {
    choice.view = choice.view.flatten(dim, dim + rank - 1);
    choice.add(dim, nonzero_positions(op, mask));
    return;
  }
  const Tensor coordinates = mask.nonzero();
  for (int d = 0; d < rank; ++d) choice.add(dim + d, coordinates.select(1, d));
}

Dims broadcast_shape(OpName op, const Choice& choice) {
  Dims shape;
  for (const Tensor& index : choice.indices) broadcast_into(op, shape, index.shape());
  for (const std::int64_t dim : choice.selection.indexed) {
    if (choice.view.size(dim) == 0 && std::count(shape.begin(), shape.end(), 0) == 0)
      fail(op, "every index is out of range for dimension {} of shape {}", dim, choice.view.shape());
  }
  return shape;
}

/// The indices' dimensions stand where the indexed ones stood if those are neighbours, and otherwise first.
void arrange(OpName op, Choice& choice) {
  Selection& selection = choice.selection;
  const Dims& indexed = selection.indexed;
  const int rank = impl(choice.view).rank();
  const Dims chosen = broadcast_shape(op, choice);
  const int place = indexed.back() - indexed[0] + 1 == indexed.size() ? static_cast<int>(indexed[0]) : 0;
  for (int d = 0; d < rank; ++d) {
    if (std::find(indexed.begin(), indexed.end(), d) != indexed.end()) continue;
    selection.shape.push_back(choice.view.size(d));
    selection.walks.push_back(d);
  }
  const int later = selection.shape.size() - place;
  for (int d = 0; d < chosen.size(); ++d) {
    selection.shape.insert(place + d, chosen[d]);
    selection.walks.insert(place + d, Selection::by_index);
  }
  checked_numel(op, selection.shape);
  for (Tensor& index : choice.indices) index = with_trailing_ones(op, index, later);
}

Choice choose(OpName op, const Tensor& tensor, const std::vector<TensorIndex>& indices) {
  Choice choice{.view = tensor, .selection = {}, .indices = {}};
  choice.selection.wraps = true;
  choice.selection.is_distinct = indices.size() == 1 && is_mask(indices[0].tensor);
  for (const TensorIndex& index : indices) {
    const int dim = index.dim - (impl(tensor).rank() - impl(choice.view).rank());
    if (is_mask(index.tensor)) {
      add_mask(op, choice, dim, index.tensor);
    } else {
      choice.add(dim, index.tensor);
    }
  }
  arrange(op, choice);
  return choice;
}

/// The result orders its dimensions as the tensor does, and then as the indices do.
Dims result_strides(const Choice& choice) {
  const Selection& selection = choice.selection;
  Dims walked;
  for (const std::int64_t dim : selection.walks)
    walked.push_back(dim == Selection::by_index ? 0 : choice.view.stride(dim));
  Layout layouts[max_rank + 1] = {{&selection.shape, &walked}};
  std::size_t count = 1;
  for (const Tensor& index : choice.indices) layouts[count++] = impl(index).layout();
  return strides_like(selection.shape, {layouts, count});
}

}  // namespace

Tensor fitted_value(Tensor value, const Dims& shape) {
  const Dims given = impl(value, "index_put_").shape;
  while (value.dim() > shape.size() && value.size(0) == 1) value = value.squeeze(0);
  if (!broadcasts_to(value.shape(), shape))
    fail("index_put_", "cannot broadcast shape {} into the indexed shape {}", given, shape);
  return value;
}

Tensor read_advanced(const Tensor& tensor, std::vector<TensorIndex> indices) {
  prepare("index", tensor, indices);
  const Choice choice = choose("index", tensor, indices);
  return read_selected(read_definition, choice.view, choice.selection, choice.indices,
                       result_strides(choice));
}

void write_advanced(const Tensor& target, std::vector<TensorIndex> indices, const Operand& value,
                    bool accumulate) {
  constexpr OpName op = "index_put_";
  prepare(op, target, indices);
  const TensorIndex& first = indices[0];
  const bool fills_mask = !accumulate && indices.size() == 1 && is_mask(first.tensor);
  if (fills_mask && (value.is_number() || (value.is_tensor() && impl(value.tensor(), op).numel == 1))) {
    // This needs no count of the mask, and so no wait for the stream.
    Tensor element;
    if (value.is_number()) {
      check_fits(op, value.number(), target.dtype());
    } else {
      // PyTorch reads a lone value as a number here, so it may have any dtype, or be an element of the
      // target.
      element =
          value.tensor().view({}).to({.dtype = target.dtype(), .device = target.device(), .copy = true});
    }
    const int later = impl(target).rank() - first.dim - impl(first.tensor).rank();
    target.masked_fill_(with_trailing_ones(op, first.tensor.to(bool_), later),
                        value.is_number() ? value : Operand(element));
    return;
  }

  const Choice choice = choose(op, target, indices);
  Tensor source;
  if (value.is_tensor()) {
    source = fitted_value(value.tensor(), choice.selection.shape);
    if (source.numel() == 1 && source.device().is_cpu()) source = source.to(target.device());
    check_values(op, target, source);
  }
  const Operand values = value.is_tensor() ? Operand(source) : value;
  if (accumulate) {
    add_to_selected(op, add_definition, choice.view, choice.selection, choice.indices, values);
  } else {
    store_selected(op, store_definition, choice.view, choice.selection, choice.indices, values);
  }
}

}  // namespace kiln::ops
