// Python's square brackets.

#include "kiln/index.h"

#include "ops/views.h"

namespace kiln {
namespace {

Tensor basic_view(OpName op, const Tensor& source, List<Index> indices) {
  const int rank = impl(source, op).rank();
  int consumed = 0;
  int ellipses = 0;
  for (const Index& index : indices) {
    consumed += index.kind() == Index::Kind::integer || index.kind() == Index::Kind::slice ? 1 : 0;
    ellipses += index.kind() == Index::Kind::ellipsis ? 1 : 0;
  }
  if (ellipses > 1) fail(op, "only one ellipsis is allowed, got {}", ellipses);
  if (consumed > rank) fail(op, "too many indices: {} for shape {}", consumed, source.shape());

  Tensor view = source;
  int dim = 0;
  for (const Index& index : indices) {
    switch (index.kind()) {
      case Index::Kind::none:
        view = view.unsqueeze(dim++);
        break;
      case Index::Kind::ellipsis:
        dim += rank - consumed;
        break;
      case Index::Kind::integer:
        view = view.select(dim, index.integer());
        break;
      case Index::Kind::slice:
        view = view.slice(dim++, index.slice().start, index.slice().stop, index.slice().step.value_or(1));
        break;
      case Index::Kind::boolean:
      case Index::Kind::tensor:
        fail(op, "only integers, slices, None and an ellipsis are supported");
    }
  }
  return view.is_same(source) ? source.view(source.dtype()) : view;
}

}  // namespace

Tensor Tensor::index(List<Index> indices) const { return basic_view("index", *this, indices); }

Tensor Tensor::index_put_(List<Index> indices, const Operand& value, bool accumulate) const {
  const Tensor target = basic_view("index_put_", *this, indices);
  if (accumulate) {
    target.add_(value);
    return *this;
  }
  if (!value.is_tensor()) {
    target.fill_(value);
    return *this;
  }
  Tensor source = value.tensor();
  while (source.dim() > target.dim() && source.size(0) == 1) source = source.squeeze(0);
  if (!broadcasts_to(source.shape(), target.shape())) {
    fail("index_put_", "cannot broadcast shape {} into the indexed shape {}", value.tensor().shape(),
         target.shape());
  }
  target.copy_(source);
  return *this;
}

}  // namespace kiln
