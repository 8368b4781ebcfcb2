// Views that bring tensors to a common rank or shape.

#include "kiln/shapes.h"
#include "ops/views/views.h"

namespace kiln {
namespace {

std::vector<Tensor> grid_of(OpName op, TensorList tensors, bool swaps_first_two) {
  if (tensors.empty() || tensors.size() > max_rank)
    fail(op, "expected from 1 to {} tensors, got {}", max_rank, tensors.size());
  const auto count = static_cast<int>(tensors.size());
  const auto dim_of = [&](int i) { return swaps_first_two && count > 1 && i < 2 ? 1 - i : i; };
  Dims shape = Dims::filled(count, 1);
  for (int i = 0; i < count; ++i) {
    const TensorImpl& each = impl(tensors[i], op);
    if (each.rank() > 1) fail(op, "expected 0-dim or 1-dim tensors, got shape {}", each.shape);
    if (each.dtype != tensors[0].dtype() || each.device != tensors[0].device()) {
      fail(op, "expected one dtype and device, got {} on {} and {} on {}", tensors[0].dtype(),
           tensors[0].device(), each.dtype, each.device);
    }
    shape[dim_of(i)] = each.numel;
  }
  checked_numel(op, shape);
  std::vector<Tensor> grid;
  for (int i = 0; i < count; ++i) {
    Dims line = Dims::filled(count, 1);
    line[dim_of(i)] = tensors[i].numel();
    grid.push_back(tensors[i].view(line).expand(shape));
  }
  return grid;
}

}  // namespace

Tensor atleast_1d(const Tensor& input) {
  return impl(input, "atleast_1d").rank() < 1 ? input.unsqueeze(0) : input;
}

Tensor atleast_2d(const Tensor& input) {
  return impl(input, "atleast_2d").rank() < 2 ? atleast_1d(input).unsqueeze(0) : input;
}

Tensor atleast_3d(const Tensor& input) {
  return impl(input, "atleast_3d").rank() < 3 ? atleast_2d(input).unsqueeze(2) : input;
}

std::vector<Tensor> broadcast_tensors(TensorList tensors) {
  constexpr OpName op = "broadcast_tensors";
  Dims shape;
  for (const Tensor& tensor : tensors) broadcast_into(op, shape, impl(tensor, op).shape);
  checked_numel(op, shape);
  std::vector<Tensor> views;
  for (const Tensor& tensor : tensors) views.push_back(tensor.expand(shape));
  return views;
}

std::vector<Tensor> meshgrid(TensorList tensors, std::string_view indexing) {
  if (indexing != "ij" && indexing != "xy")
    fail("meshgrid", "indexing must be 'ij' or 'xy', got '{}'", indexing);
  return grid_of("meshgrid", tensors, indexing == "xy");
}

Tensor cartesian_prod(TensorList tensors) {
  constexpr OpName op = "cartesian_prod";
  for (const Tensor& tensor : tensors) {
    if (impl(tensor, op).rank() != 1) fail(op, "expected 1-dim tensors, got shape {}", tensor.shape());
  }
  if (tensors.size() == 1) return tensors[0];
  if (tensors.size() >= max_rank)
    fail(op, "expected fewer than {} tensors, got {}", max_rank, tensors.size());
  return stack(grid_of(op, tensors, false), -1).flatten(0, -2);
}

}  // namespace kiln
