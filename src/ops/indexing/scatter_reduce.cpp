// Scatters that combine the values which meet in one place.

#include <limits>

#include "core/promotion.h"
#include "kiln/creation.h"
#include "kiln/elementwise.h"
#include "kiln/indexing.h"
#include "ops/indexing/gather.h"
#include "ops/tensor/overwrite.h"

namespace kiln {
namespace {

using ops::Backward;
using ops::Gradients;
using ops::Selection;

void build_scatter_prod(launch::RecipeBuilder& builder) {
  ops::build_combine(builder, "combine_at<Multiply>");
}
void build_scatter_amax(launch::RecipeBuilder& builder) {
  ops::build_combine(builder, "combine_at<KeepGreater>");
}
void build_scatter_amin(launch::RecipeBuilder& builder) {
  ops::build_combine(builder, "combine_at<KeepSmaller>");
}

constexpr OpName scatter_reduce_op = "scatter_reduce";
constexpr launch::Definition scatter_start_definition =
    launch::define<ops::build_store>(scatter_reduce_op, "start");
constexpr launch::Definition scatter_sum_definition =
    launch::define<ops::build_add>(scatter_reduce_op, "sum").with_companions(ops::add_companions);
constexpr launch::Definition scatter_prod_definition =
    launch::define<build_scatter_prod>(scatter_reduce_op, "prod");
constexpr launch::Definition scatter_amax_definition =
    launch::define<build_scatter_amax>(scatter_reduce_op, "amax");
constexpr launch::Definition scatter_amin_definition =
    launch::define<build_scatter_amin>(scatter_reduce_op, "amin");

const launch::Registration scatter_reduce_registration{&scatter_start_definition, &scatter_sum_definition,
                                                       &scatter_prod_definition, &scatter_amax_definition,
                                                       &scatter_amin_definition};

/// The places that a scatter writes to.
struct ScatterPlaces {
  Tensor read(const Tensor& tensor) const {
    return ops::read_untracked(ops::gather_definition, tensor, selection, {index},
                               contiguous_strides(selection.shape));
  }
  // These two write to `target`, and return it.
  Tensor write(const launch::Definition& definition, const Tensor& target, const Operand& values) const {
    ops::store_selected(scatter_reduce_op, definition, target, selection, {index}, values);
    return target;
  }
  Tensor add(const Tensor& target, const Operand& values) const {
    ops::add_to_selected(scatter_reduce_op, scatter_sum_definition, target, selection, {index}, values);
    return target;
  }

  Selection selection;
  Tensor index;
};

Tensor new_copy_as(const Tensor& tensor, DType dtype) {
  return tensor.to({.dtype = dtype, .copy = true, .memory_format = contiguous_format});
}

/// The values that equal the result share its gradient.
Gradients extreme_gradients(const ScatterPlaces& places, const Tensor& start, const Tensor& values,
                            const Tensor& result, const Tensor& grad) {
  const auto wins = [](const Tensor& x, const Tensor& extreme) { return (x == extreme) | x.isnan(); };
  const Tensor start_wins = wins(start, result);
  const Tensor value_wins = wins(values, places.read(result));
  const Tensor share = grad / places.add(start_wins.to(int64), value_wins.to(int64));
  return {where(start_wins, share, 0), where(value_wins, places.read(share), 0)};
}

/// Each factor's slope is the product of the others. Zeros are counted, since they cannot be divided out.
Gradients product_gradients(const ScatterPlaces& places, const Tensor& start, const Tensor& values,
                            const Tensor& grad) {
  const auto nonzero = [](const Tensor& x) { return where(x == 0, 1, x); };
  const Tensor zero_counts = places.add((start == 0).to(int64), (values == 0).to(int64));
  const Tensor scaled = places.write(scatter_prod_definition, nonzero(start), nonzero(values)).mul_(grad);
  const auto gradient = [&](const Tensor& x, const Tensor& total, const Tensor& count) {
    return where(count == (x == 0), total / nonzero(x), 0);
  };
  return {gradient(start, scaled, zero_counts),
          gradient(values, places.read(scaled), places.read(zero_counts))};
}

/// `start` is new, and is written unless backward needs it.
Tensor combined(const launch::Definition& definition, const ScatterPlaces& places, const Tensor& start,
                const Tensor& values) {
  if (!ops::tracks(start, values)) return places.write(definition, start, values);
  Tensor result = places.write(definition, start.detach().clone(), values.detach());
  const bool is_product = &definition == &scatter_prod_definition;
  ops::record(scatter_reduce_op, {start, values}, {result},
              {places.index, start, values, is_product ? Tensor() : result},
              [is_product, selection = places.selection](const Backward& backward) {
                const ScatterPlaces saved{selection, backward.saved(0)};
                if (is_product)
                  return product_gradients(saved, backward.saved(1), backward.saved(2), backward.grad());
                return extreme_gradients(saved, backward.saved(1), backward.saved(2), backward.saved(3),
                                         backward.grad());
              });
  return result;
}

/// The dtype in which values meet. Only elements of four or eight bytes can be swapped atomically.
DType meeting_dtype(std::string_view reduce, DType dtype) {
  if (!is_floating_point(dtype))
    return reduce == "sum" || reduce == "mean" ? dtype : promote_types(dtype, int32);
  // A partial product, or the sum behind a mean, may leave the range that holds the result.
  return reduce == "prod" || reduce == "mean" ? float64 : compute_dtype(dtype);
}

Scalar identity_of(std::string_view reduce, DType dtype) {
  if (reduce != "amax" && reduce != "amin") return reduce == "prod" ? 1 : 0;
  const bool is_low = reduce == "amax";
  if (is_floating_point(dtype)) return std::numeric_limits<double>::infinity() * (is_low ? -1 : 1);
  const std::int64_t highest = dtype == int64 ? INT64_MAX : INT32_MAX;
  return is_low ? -highest - 1 : highest;
}

Tensor reduced_by_index(OpName op, const Tensor& input, std::int64_t dim, const Tensor& index,
                        const Tensor& src, std::string_view reduce, const ScatterReduceOptions& options) {
  if (reduce != "sum" && reduce != "prod" && reduce != "mean" && reduce != "amax" && reduce != "amin")
    fail(op, "reduce must be 'sum', 'prod', 'mean', 'amax' or 'amin', got '{}'", reduce);
  const ops::Scatter scatter = ops::checked_scatter(op, input, dim, index, src);
  const DType dtype = input.dtype();
  if (dtype == bool_ && reduce == "mean") fail(op, "bool has no mean; convert to another dtype");
  const ScatterPlaces places{scatter.selection, scatter.index};
  const DType wide = meeting_dtype(reduce, dtype);
  const Tensor start = new_copy_as(input, wide);
  const Tensor values = scatter.values.to(wide);
  if (!options.include_self) places.write(scatter_start_definition, start, identity_of(reduce, wide));

  if (reduce == "sum") return places.add(start, values).to(dtype);
  if (reduce == "mean") {
    const Tensor counts =
        full(input.shape(), options.include_self, {.dtype = int64, .device = input.device()});
    places.add(counts, 1).clamp_(1);
    places.add(start, values);
    return (is_floating_point(dtype) ? start / counts : floor_divide(start, counts)).to(dtype);
  }
  if (reduce == "prod") return combined(scatter_prod_definition, places, start, values).to(dtype);
  return combined(reduce == "amax" ? scatter_amax_definition : scatter_amin_definition, places, start, values)
      .to(dtype);
}

}  // namespace

Tensor scatter_reduce(const Tensor& input, std::int64_t dim, const Tensor& index, const Tensor& src,
                      std::string_view reduce, const ScatterReduceOptions& options) {
  return reduced_by_index(scatter_reduce_op, input, dim, index, src, reduce, options);
}

Tensor scatter_reduce_(const Tensor& input, std::int64_t dim, const Tensor& index, const Tensor& src,
                       std::string_view reduce, const ScatterReduceOptions& options) {
  constexpr OpName op = "scatter_reduce_";
  return ops::overwrite(op, input, reduced_by_index(op, input, dim, index, src, reduce, options));
}

}  // namespace kiln
