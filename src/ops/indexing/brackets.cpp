// Python's square brackets. Integers, slices and None make a view; tensors then choose elements of it.

#include "backends/capture_stream.h"
#include "kiln/index.h"

#include "kiln/creation.h"
#include "kiln/indexing.h"
#include "ops/autocast/autocast.h"
#include "ops/indexing/advanced.h"

namespace kiln {
namespace {

/// How many of the tensor's dimensions an index uses up.
int dims_taken(OpName op, const Index& index) {
  if (index.kind() != Index::Kind::tensor)
    return index.kind() == Index::Kind::integer || index.kind() == Index::Kind::slice ? 1 : 0;
  const TensorImpl& tensor = impl(index.tensor(), op);
  if (is_floating_point(tensor.dtype))
    fail(op, "a tensor used as an index must hold integers or bools, got {}", tensor.dtype);
  return ops::is_mask(index.tensor()) ? tensor.rank() : 1;
}

/// How many dimensions an ellipsis stands for.
int dims_left(OpName op, const Tensor& source, List<Index> indices) {
  int taken = 0;
  int ellipses = 0;
  for (const Index& index : indices) {
    taken += dims_taken(op, index);
    ellipses += index.kind() == Index::Kind::ellipsis ? 1 : 0;
  }
  if (ellipses > 1) fail(op, "only one ellipsis is allowed, got {}", ellipses);
  if (taken > impl(source, op).rank()) fail(op, "too many indices: {} for shape {}", taken, source.shape());
  return impl(source).rank() - taken;
}

class Subscript {
 public:
  Subscript(OpName op, const Tensor& source, List<Index> indices) : view(source) {
    const int left = dims_left(op, source, indices);
    for (const Index& index : indices) {
      switch (index.kind()) {
        case Index::Kind::none:
          view = view.unsqueeze(dim_++);
          break;
        case Index::Kind::ellipsis:
          dim_ += left;
          break;
        case Index::Kind::integer:
          view = view.select(dim_, index.integer());
          break;
        case Index::Kind::slice:
          view = view.slice(dim_++, index.slice().start, index.slice().stop, index.slice().step.value_or(1));
          break;
        case Index::Kind::boolean:
          add_flag(index.integer() != 0);
          break;
        case Index::Kind::tensor:
          add_tensor(op, index);
          break;
      }
    }
    if (view.is_same(source) && tensors.empty()) view = source.view(source.dtype());
  }

  Tensor view;
  std::vector<ops::TensorIndex> tensors;

 private:
  /// A new dimension, of which the one element or none is chosen.
  void add_flag(bool flag) {
    view = view.unsqueeze(dim_);
    tensors.push_back({dim_++, zeros(flag ? 1 : 0, {.dtype = int64, .device = view.device()})});
  }

  /// As in PyTorch, a 0-dim tensor stands for its value, so an integer one gives a view.
  void add_tensor(OpName op, const Index& index) {
    const Tensor& tensor = index.tensor();
    if (tensor.dim() == 0)
      backend::refuse_capture(op, "a 0-dim index is read on the host; give it a dimension");
    if (tensor.dim() > 0) {
      tensors.push_back({dim_, tensor});
      dim_ += dims_taken(op, index);
    } else if (ops::is_mask(tensor)) {
      add_flag(tensor.item<std::int64_t>() != 0);
    } else {
      view = view.select(dim_, tensor.item<std::int64_t>());
    }
  }

  int dim_ = 0;
};

/// ATen's list, in which an undefined tensor is a whole dimension.
std::vector<Index> as_brackets(TensorList indices) {
  std::vector<Index> items;
  for (const Tensor& index : indices) items.push_back(index.defined() ? Index(index) : Index(Slice()));
  return items;
}

/// Each tensor of such a list with its dimension. Nothing if there is a 0-dim mask, which adds a dimension as
/// only the brackets can.
std::vector<ops::TensorIndex> placed_indices(OpName op, const Tensor& source, List<Index> indices) {
  dims_left(op, source, indices);
  std::vector<ops::TensorIndex> placed;
  int dim = 0;
  for (const Index& index : indices) {
    const int taken = dims_taken(op, index);
    if (taken == 0) return {};
    if (index.kind() == Index::Kind::tensor) placed.push_back({dim, index.tensor()});
    dim += taken;
  }
  return placed;
}

}  // namespace

Tensor Tensor::index(List<Index> indices) const {
  Subscript subscript("index", *this, indices);
  if (subscript.tensors.empty()) return std::move(subscript.view);
  return ops::read_advanced(subscript.view, std::move(subscript.tensors));
}

Tensor Tensor::index_put_(List<Index> indices, const Operand& value, bool accumulate) const {
  Subscript subscript("index_put_", *this, indices);
  const Tensor& target = subscript.view;
  if (!subscript.tensors.empty()) {
    ops::write_advanced(target, std::move(subscript.tensors), value, accumulate);
  } else if (accumulate) {
    target.add_(value);
  } else if (value.is_tensor() && impl(value.tensor(), "index_put_").rank() > 0) {
    target.copy_(ops::fitted_value(value.tensor(), target.shape()));
  } else {
    target.fill_(value);
  }
  return *this;
}

Tensor index(const Tensor& input, TensorList indices) {
  const std::vector<Index> items = as_brackets(indices);
  std::vector<ops::TensorIndex> placed = placed_indices("index", input, items);
  return placed.empty() ? input.index(items).clone() : ops::read_advanced(input, std::move(placed));
}

Tensor index_put(const Tensor& input, TensorList indices, const Tensor& values, bool accumulate) {
  impl(input, "index_put");
  const ops::Autocast cast("index_put", input, values);
  return index_put_(cast(input).clone(), indices, cast(values), accumulate);
}

Tensor index_put_(const Tensor& input, TensorList indices, const Tensor& values, bool accumulate) {
  const std::vector<Index> items = as_brackets(indices);
  std::vector<ops::TensorIndex> placed = placed_indices("index_put_", input, items);
  if (placed.empty()) return input.index_put_(items, values, accumulate);
  ops::write_advanced(input, std::move(placed), values, accumulate);
  return input;
}

}  // namespace kiln
