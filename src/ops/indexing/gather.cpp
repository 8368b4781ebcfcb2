// Reading and writing by one index tensor along one dimension.

#include "ops/indexing/gather.h"

#include <algorithm>

#include "backends/capture_stream.h"
#include "kiln/creation.h"
#include "kiln/indexing.h"
#include "launch/call.h"
#include "ops/autocast/autocast.h"

namespace kiln {
namespace {

using ops::Selection;

void build_one_hot(launch::RecipeBuilder& builder) {
  const jit::Expr value = builder.value(0);
  const jit::Expr is_valid =
      require((value >= 0) & (value < builder.value(2)), jit::Fault::index_out_of_range);
  builder.result(is_valid & (value == builder.value(1)));
}

constexpr launch::Definition index_select_definition = launch::define<ops::build_read>("index_select");
constexpr launch::Definition index_add_definition =
    launch::define<ops::build_add>("index_add").with_companions(ops::add_companions);
constexpr launch::Definition index_copy_definition = launch::define<ops::build_store>("index_copy");
constexpr launch::Definition index_fill_definition = launch::define<ops::build_store>("index_fill");
constexpr launch::Definition take_definition = launch::define<ops::build_read>("take");
constexpr launch::Definition take_along_dim_definition = launch::define<ops::build_read>("take_along_dim");
constexpr launch::Definition one_hot_definition = launch::define<build_one_hot>("one_hot");

const launch::Registration gather_registration{
    &index_select_definition, &index_add_definition,      &index_copy_definition, &index_fill_definition,
    &take_definition,         &take_along_dim_definition, &one_hot_definition};

Tensor contiguous_copy(OpName op, const Tensor& tensor) {
  impl(tensor, op);
  return tensor.clone({.memory_format = contiguous_format});
}

/// Refuses an index of another rank than `shape`, or larger than it outside `free_dim`. 0-dim counts as [1].
void check_within(OpName op, const Dims& index, const char* name, const Dims& shape,
                  std::optional<int> free_dim) {
  if (std::max(index.size(), 1) != std::max(shape.size(), 1))
    fail(op, "the index must have as many dimensions as {}, got shapes {} and {}", name, index, shape);
  for (int d = 0; d < std::max(index.size(), 1); ++d) {
    if (d != free_dim && size_at(index, d) > size_at(shape, d))
      fail(op, "the index (shape {}) is larger than {} (shape {}) in dimension {}", index, name, shape, d);
  }
}

/// For gather and scatter. PyTorch takes an empty index of any shape and dtype.
Tensor checked_elementwise_index(OpName op, const Tensor& tensor, int dim, const Tensor& given) {
  const bool is_exempt = impl(given, op).numel == 0;
  Tensor index = is_exempt && given.dtype() != int32 ? given.detach().to(int64) : given;
  ops::check_index(op, tensor, index);
  if (!is_exempt) check_within(op, index.shape(), "the input", tensor.shape(), dim);
  return index;
}

/// The corner of `src` that the index covers.
Tensor covered_values(OpName op, const Tensor& target, const Tensor& index, Tensor src) {
  ops::check_values(op, target, src);
  if (index.numel() == 0) return src.reshape(src.numel()).narrow(0, 0, 0).view(index.shape());
  check_within(op, index.shape(), "src", src.shape(), std::nullopt);
  if (src.dim() > index.dim()) return src[0];
  for (int d = 0; d < src.dim(); ++d) {
    if (src.size(d) != index.size(d)) src = src.narrow(d, 0, index.size(d));
  }
  return src;
}

Tensor scatter_into(OpName op, const Tensor& target, std::int64_t given_dim, const Tensor& given_index,
                    const Operand& src, bool adds) {
  const auto [selection, index, covered] = ops::checked_scatter(op, target, given_dim, given_index, src);
  const Operand values = src.is_tensor() ? Operand(covered) : src;
  if (adds) {
    ops::add_to_selected(op, ops::scatter_add_definition, target, selection, {index}, values);
  } else {
    ops::store_selected(op, ops::scatter_definition, target, selection, {index}, values);
  }
  return target;
}

/// Whole slices along a dimension, for index_select and its kin.
struct Slices {
  Selection selection;
  Tensor index;
};

Slices slices_of(OpName op, const Tensor& tensor, std::int64_t given_dim, const Tensor& index) {
  const TensorImpl& self = impl(tensor, op);
  const int dim = wrap_dim(op, given_dim, self.rank());
  ops::check_index(op, tensor, index);
  if (index.dim() > 1) fail(op, "the index must be 0-dim or 1-dim, got shape {}", index.shape());
  if (size_at(self.shape, dim) == 0 && index.numel() != 0)
    fail(op, "every index is out of range for dimension {} of shape {}", dim, self.shape);
  if (self.rank() == 0) {
    if (index.numel() != 1) fail(op, "a 0-dim tensor takes exactly one index, got {}", index.numel());
    return {Selection::along(dim, {}), index.view({})};
  }
  Dims shape = self.shape;
  shape[dim] = index.numel();
  checked_numel(op, shape);
  return {Selection::along(dim, shape), ops::with_trailing_ones(op, index, self.rank() - dim - 1)};
}

Slices slices_to_write(OpName op, const Tensor& target, std::int64_t dim, const Tensor& index,
                       const Tensor& source) {
  Slices slices = slices_of(op, target, dim, index);
  ops::check_values(op, target, source);
  if (source.shape() != slices.selection.shape) {
    fail(op, "{} indices along dimension {} of shape {} need a source of shape {}, got {}", index.numel(),
         dim, target.shape(), slices.selection.shape, source.shape());
  }
  return slices;
}

Tensor index_copy_into(OpName op, const Tensor& target, std::int64_t dim, const Tensor& index,
                       Tensor source) {
  // Here a 0-dim tensor and a vector of one element stand for each other.
  if (impl(source, op).numel == 1 && source.dim() + impl(target, op).rank() == 1)
    source = source.view(Dims::filled(impl(target).rank(), 1));
  const Slices slices = slices_to_write(op, target, dim, index, source);
  ops::store_selected(op, index_copy_definition, target, slices.selection, {slices.index}, source);
  return target;
}

Tensor index_fill_into(OpName op, const Tensor& target, std::int64_t dim, const Tensor& index,
                       const Operand& value) {
  const int rank = impl(target, op).rank();
  const int along = wrap_dim(op, dim, rank);
  Tensor element;
  if (value.is_tensor()) {
    if (impl(value.tensor(), op).rank() != 0)
      fail(op, "the value must be a number or a 0-dim tensor, got shape {}", value.tensor().shape());
    element = value.tensor().to({.dtype = target.dtype(), .device = target.device(), .copy = true});
  }
  if (ops::tracks(element)) {
    // Through a mask, a slice that is named twice counts once in the value's gradient.
    const Tensor mask = zeros(size_at(target.shape(), along), {.dtype = bool_, .device = target.device()});
    index_fill_into(op, mask, 0, index, true);
    return target.masked_fill_(rank == 0 ? mask[0] : ops::with_trailing_ones(op, mask, rank - along - 1),
                               element);
  }
  const Tensor whole = rank == 0 ? target.unsqueeze(0) : target;
  Slices slices = slices_of(op, whole, along, index);
  slices.selection.wraps = true;
  ops::store_selected(op, index_fill_definition, whole, slices.selection, {slices.index},
                      value.is_tensor() ? Operand(element) : value);
  return target;
}

Tensor index_add_into(OpName op, const Tensor& target, std::int64_t dim, const Tensor& index,
                      const Tensor& source, const AlphaOptions& options) {
  const Slices slices = slices_to_write(op, target, dim, index, source);
  ops::add_to_selected(op, index_add_definition, target, slices.selection, {slices.index}, source,
                       options.alpha);
  return target;
}

}  // namespace

ops::Scatter ops::checked_scatter(OpName op, const Tensor& target, std::int64_t dim, const Tensor& index,
                                  const Operand& src) {
  const int along = wrap_dim(op, dim, impl(target, op).rank());
  const Tensor checked = checked_elementwise_index(op, target, along, index);
  return {Selection::along(along, checked.shape()), checked,
          src.is_tensor() ? covered_values(op, target, checked, src.tensor()) : Tensor()};
}

Tensor Tensor::gather(std::int64_t dim, const Tensor& index) const {
  constexpr OpName op = "gather";
  const int along = wrap_dim(op, dim, impl(*this, op).rank());
  const Tensor checked = checked_elementwise_index(op, *this, along, index);
  return ops::read_selected(ops::gather_definition, *this, Selection::along(along, index.shape()), {checked},
                            contiguous_strides(index.shape()));
}

Tensor Tensor::scatter(std::int64_t dim, const Tensor& index, const Operand& src) const {
  return scatter_into("scatter", contiguous_copy("scatter", *this), dim, index, src, false);
}
Tensor Tensor::scatter_(std::int64_t dim, const Tensor& index, const Operand& src) const {
  return scatter_into("scatter_", *this, dim, index, src, false);
}
Tensor Tensor::scatter_add(std::int64_t dim, const Tensor& index, const Tensor& src) const {
  const ops::Autocast cast("scatter_add", *this, src);
  return scatter_into("scatter_add", contiguous_copy("scatter_add", cast(*this)), dim, index, cast(src),
                      true);
}
Tensor Tensor::scatter_add_(std::int64_t dim, const Tensor& index, const Tensor& src) const {
  return scatter_into("scatter_add_", *this, dim, index, src, true);
}

Tensor Tensor::index_select(std::int64_t dim, const Tensor& index) const {
  const Slices slices = slices_of("index_select", *this, dim, index);
  return ops::read_selected(index_select_definition, *this, slices.selection, {slices.index},
                            contiguous_strides(slices.selection.shape));
}

Tensor Tensor::index_add(std::int64_t dim, const Tensor& index, const Tensor& source,
                         const AlphaOptions& options) const {
  return index_add_into("index_add", contiguous_copy("index_add", *this), dim, index, source, options);
}
Tensor Tensor::index_add_(std::int64_t dim, const Tensor& index, const Tensor& source,
                          const AlphaOptions& options) const {
  return index_add_into("index_add_", *this, dim, index, source, options);
}

Tensor Tensor::index_copy(std::int64_t dim, const Tensor& index, const Tensor& source) const {
  const ops::Autocast cast("index_copy", *this, source);
  return index_copy_into("index_copy", contiguous_copy("index_copy", cast(*this)), dim, index, cast(source));
}
Tensor Tensor::index_copy_(std::int64_t dim, const Tensor& index, const Tensor& source) const {
  return index_copy_into("index_copy_", *this, dim, index, source);
}

Tensor Tensor::index_fill(std::int64_t dim, const Tensor& index, const Operand& value) const {
  impl(*this, "index_fill");
  return index_fill_into("index_fill", clone(), dim, index, value);
}
Tensor Tensor::index_fill_(std::int64_t dim, const Tensor& index, const Operand& value) const {
  return index_fill_into("index_fill_", *this, dim, index, value);
}

Tensor Tensor::take(const Tensor& index) const {
  constexpr OpName op = "take";
  ops::check_index(op, *this, index);
  if (numel() == 0 && index.numel() != 0) fail(op, "every index is out of range for shape {}", shape());
  const Selection selection{.shape = index.shape(),
                            .walks = Dims::filled(impl(index).rank(), Selection::by_index),
                            .indexed = 0,
                            .wraps = true};
  return ops::read_selected(take_definition, reshape(numel()), selection, {index},
                            contiguous_strides(index.shape()));
}

Tensor take_along_dim(const Tensor& input, const Tensor& indices, std::optional<std::int64_t> dim) {
  constexpr OpName op = "take_along_dim";
  ops::check_index(op, input, indices);
  if (!dim) return take_along_dim(input.flatten(), indices.flatten(), 0);
  if (indices.dim() != input.dim()) {
    fail(op, "the indices must have as many dimensions as the input, got shapes {} and {}", indices.shape(),
         input.shape());
  }
  const int along = wrap_dim(op, *dim, impl(input).rank());
  Dims shape = input.shape();
  if (!shape.empty()) shape[along] = indices.size(along);
  broadcast_into(op, shape, indices.shape());
  checked_numel(op, shape);
  Selection selection = Selection::along(along, shape);
  selection.wraps = true;
  // The input stays in place along a dimension in which it is broadcast.
  for (int d = 0; d < shape.size(); ++d) {
    if (input.size(d) == 1) selection.walks[d] = Selection::by_index;
  }
  return ops::read_selected(take_along_dim_definition, input, selection, {indices},
                            contiguous_strides(shape));
}

Tensor nn::functional::one_hot(const Tensor& tensor, std::int64_t num_classes) {
  constexpr OpName op = "one_hot";
  const TensorImpl& self = impl(tensor, op);
  if (self.dtype != int64) fail(op, "the tensor must be int64, got {}", self.dtype);
  if (num_classes == -1) {
    if (self.numel == 0) fail(op, "cannot infer the number of classes from shape {}; give it", self.shape);
    backend::refuse_capture(op, "the size of its result depends on the classes; give num_classes");
    const auto greatest = tensor.max().item<std::int64_t>();
    if (greatest < 0) fail(op, "classes cannot be negative, got {}", greatest);
    num_classes = checked_add(op, greatest, 1);
  }
  if (num_classes <= 0) fail(op, "num_classes must be positive or -1, got {}", num_classes);

  Dims shape = self.shape;
  shape.push_back(num_classes);
  Tensor result = allocate(op, shape, int64, self.device);
  const Tensor column = ops::with_trailing_ones(op, tensor, 1);
  const Dims classes = num_classes;
  const Dims unit = 1;
  launch::Call call(one_hot_definition, self.device);
  call.input(column).counter({&classes, &unit}).number(num_classes, int64).output(result).map(shape);
  return result;
}

}  // namespace kiln
