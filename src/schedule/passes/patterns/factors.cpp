#include "schedule/passes/patterns/factors.h"

#include <utility>

#include "launch/steps/product_work.h"
#include "schedule/places.h"

namespace kiln::schedule {
namespace {

using launch::ProductWork;

/// A contiguous place that stands for the positions in a batch of matrices.
Place positions(Dims batch, const launch::Matrices& matrices) {
  batch.push_back(matrices.rows);
  batch.push_back(matrices.columns);
  return {.buffer = 0, .shape = batch, .strides = contiguous_strides(batch)};
}

std::optional<Place> in_batch(const Place& operand, const launch::Matrices& matrices, const Dims& own_batch,
                              const Dims& batch) {
  const Place own = positions(own_batch, matrices);
  Place place = operand;
  place.shape = own.shape;
  place.strides = Dims::filled(own_batch.size() - matrices.batch_rank, 0);
  for (int d = 0; d < matrices.batch_rank; ++d)
    place.strides.push_back(operand.shape[d] == 1 ? 0 : operand.strides[d]);
  place.strides.push_back(matrices.row_stride);
  place.strides.push_back(matrices.column_stride);
  if (batch == own_batch) return place;
  const Place* const carried[] = {&place};
  const std::optional<Mapping> mapping = Mapping::find(own, carried, positions(batch, matrices));
  return mapping && !mapping->splits() ? std::optional(mapping->carry(place)) : std::nullopt;
}

bool has_plain_strides(const Place& place) {
  Place plain = place;
  plain.strides = contiguous_strides(place.shape);
  return same_elements(place, plain);
}

}  // namespace

std::optional<Factors> factors_at(const Plan& plan, int step, const Dims& batch) {
  const ProductWork* work = step != no_step ? plan.steps()[step].bare<ProductWork>() : nullptr;
  if (work == nullptr) return std::nullopt;
  const std::vector<Place>& operands = plan.steps()[step].operands;
  const Place& a = operands[ProductWork::a];
  const Place& b = operands[ProductWork::b];
  const Dims& shape = operands[ProductWork::out].shape;
  if (shape.size() != work->batch_rank + 2 || !operands[ProductWork::addend].is_absent ||
      a.dtype != b.dtype || !is_floating_point(a.dtype) || a.buffer == no_buffer || b.buffer == no_buffer ||
      product(batch_of(shape)) != product(batch))
    return std::nullopt;
  const std::optional<Place> left = in_batch(a, work->product.a, batch_of(shape), batch);
  const std::optional<Place> right = in_batch(b, work->product.b, batch_of(shape), batch);
  if (!left || !right) return std::nullopt;
  return Factors{{*left, step}, {*right, step}, work->product.alpha.to<double>()};
}

bool is_reshaped(const Place& a, const Place& b) {
  return a.buffer == b.buffer && a.offset == b.offset && a.dtype == b.dtype &&
         product(a.shape) == product(b.shape) && has_plain_strides(a) && has_plain_strides(b);
}

Dims batch_of(const Dims& shape) { return std::span(shape.data(), std::max(shape.size() - 2, 0)); }

Value transposed(Value value) {
  const int rank = value.place.shape.size();
  std::swap(value.place.shape[rank - 2], value.place.shape[rank - 1]);
  std::swap(value.place.strides[rank - 2], value.place.strides[rank - 1]);
  return value;
}

}  // namespace kiln::schedule
