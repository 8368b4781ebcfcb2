// Where a tensor is not zero: one pass counts each chunk, and a second writes each chunk's positions after
// those of the chunks before.

#include "templates/arguments/nonzero.h"
#include "backends/capture_stream.h"
#include "kiln/indexing.h"
#include "ops/indexing/advanced.h"
#include "ops/indexing/passes.h"
#include "ops/indexing/selection.h"
#include "ops/tensor/overwrite.h"

namespace kiln {
namespace {

constexpr std::int64_t chunk_length = 4096;

void build_positions(launch::RecipeBuilder& builder) {
  builder.recipe().family = "nonzero";
  builder.recipe().constants = {{"chunk_length", chunk_length}};
}

void build_coordinate(launch::RecipeBuilder& builder) {
  builder.result(builder.value(0) / builder.value(1) % builder.value(2));
}

/// Another layout of the same mask would be taken apart into coordinates.
constexpr launch::Definition positions_definition =
    launch::define<build_positions>("nonzero").with_companions(
        "nonzero.coordinate(int64, number int64, number int64) -> int64");
constexpr launch::Definition coordinate_definition =
    launch::define<build_coordinate>("nonzero", "coordinate");
constexpr launch::Definition masked_select_definition = launch::define<ops::build_read>("masked_select");

const launch::Registration nonzero_registration{&positions_definition, &coordinate_definition,
                                                &masked_select_definition};

Dims masked_shape(OpName op, const Tensor& tensor, const Tensor& mask) {
  Dims shape = impl(tensor, op).shape;
  if (impl(mask, op).dtype != bool_) fail(op, "the mask must be bool, got {}", mask.dtype());
  if (mask.device() != tensor.device())
    fail(op, "the mask is on {} and the tensor on {}; move one with to()", mask.device(), tensor.device());
  broadcast_into(op, shape, mask.shape());
  checked_numel(op, shape);
  return shape;
}

ops::Selection distinct_positions(const Tensor& positions) {
  ops::Selection selection = ops::Selection::along(0, positions.shape());
  selection.is_distinct = true;
  return selection;
}

Tensor scattered_under_mask(OpName op, const Tensor& input, const Tensor& mask, const Tensor& source) {
  const Dims shape = masked_shape(op, input, mask);
  ops::check_values(op, input, source);
  const Tensor positions = ops::nonzero_positions(op, mask.expand(shape));
  if (positions.numel() > source.numel())
    fail(op, "the mask selects {} elements, but the source has only {}", positions.numel(), source.numel());
  Tensor result = input.expand(shape).clone({.memory_format = contiguous_format});
  ops::store_selected(op, ops::scatter_definition, result.view(result.numel()), distinct_positions(positions),
                      {positions}, source.flatten().narrow(0, 0, positions.numel()));
  return result;
}

}  // namespace

Tensor ops::nonzero_positions(OpName op, const Tensor& tensor) {
  backend::refuse_capture(op, "the number of elements that a mask selects depends on the data; use where");
  const Tensor flat = alias(tensor).contiguous();
  const Device device = flat.device();
  // One more than the whole chunks, so that there always is a last one to read the total from.
  const std::int64_t chunks = flat.numel() / chunk_length + 1;
  const Tensor ends = allocate(op, chunks, int64, device);
  const auto run = [&](const Tensor& positions, bool counts) {
    const templates::NonzeroArguments arguments{.counts = counts, .length = flat.numel(), .chunks = chunks};
    launch::Call call(positions_definition, device);
    call.table(flat).table(ends).table(positions).promoted(int64);
    call.run_template(geometry_for(chunks, flat.numel(), chunks * jit::cuda_block_threads), arguments);
  };
  run(ends, true);
  Tensor positions = allocate(op, ends.cumsum_(0)[-1].item<std::int64_t>(), int64, device);
  run(positions, false);
  return positions;
}

Tensor Tensor::nonzero() const {
  constexpr OpName op = "nonzero";
  const TensorImpl& self = impl(*this, op);
  const Tensor positions = ops::nonzero_positions(op, *this);
  const std::int64_t count = positions.numel();
  const Dims shape{count, self.rank()};
  checked_numel(op, shape);
  // As in PyTorch, each dimension's coordinates lie together.
  Tensor result = allocate_strided(shape, {1, std::max<std::int64_t>(count, 1)}, int64, self.device);
  const Dims steps = contiguous_strides(self.shape);
  for (int d = 0; d < self.rank(); ++d) {
    launch::Call call(coordinate_definition, self.device);
    call.input(positions).number(steps[d], int64).number(self.shape[d], int64);
    call.output(result, impl(positions).layout(), d * count).map(positions.shape());
  }
  return result;
}

Tensor Tensor::masked_select(const Tensor& mask) const {
  constexpr OpName op = "masked_select";
  const Dims full = masked_shape(op, *this, mask);
  const Tensor positions = ops::nonzero_positions(op, mask.expand(full));
  return ops::read_selected(masked_select_definition, expand(full).reshape(product(full)),
                            distinct_positions(positions), {positions}, 1);
}

Tensor Tensor::masked_scatter(const Tensor& mask, const Tensor& source) const {
  return scattered_under_mask("masked_scatter", *this, mask, source);
}

Tensor Tensor::masked_scatter_(const Tensor& mask, const Tensor& source) const {
  constexpr OpName op = "masked_scatter_";
  if (masked_shape(op, *this, mask) != shape())
    fail(op, "cannot broadcast a mask of shape {} into the target's shape {}", mask.shape(), shape());
  return ops::overwrite(op, *this, scattered_under_mask(op, *this, mask, source));
}

std::vector<Tensor> where(const Tensor& condition) {
  return (impl(condition, "where").rank() == 0 ? condition.unsqueeze(0) : condition).nonzero().unbind(1);
}

}  // namespace kiln
