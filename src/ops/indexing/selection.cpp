#include "ops/indexing/selection.h"

#include <limits>

#include "core/element.h"
#include "core/promotion.h"
#include "kiln/creation.h"
#include "kiln/elementwise.h"
#include "launch/call.h"
#include "ops/indexing/half_sums.h"
#include "ops/indexing/helpers.h"
#include "ops/tensor/copies.h"

namespace kiln::ops {
namespace {

using jit::Expr;
using launch::Call;
using launch::RecipeBuilder;

/// An index tensor and the dimension that it addresses.
struct Lookup {
  Tensor index;
  std::int64_t size = 0;
  std::int64_t stride = 0;
  /// What is added to a negative index.
  std::int64_t wrap = 0;

  static constexpr int argument_count = 4;
  void give_to(Call& call) const {
    call.input(index).number(size, int64).number(stride, int64).number(wrap, int64);
  }
};

struct Place {
  Expr offset;
  Expr is_valid;
};

Place look_up(const RecipeBuilder& builder, int first) {
  const Expr given = cast(builder.value(first), jit::Type::i64);
  const Expr index = given + where(given < 0, builder.value(first + 3), 0);
  return {index * builder.value(first + 2), (index >= 0) & (index < builder.value(first + 1))};
}

// The arguments of a read or a write: a counter for the dimensions that are walked, a lookup, and then these.
constexpr int table_argument = 1 + Lookup::argument_count;
constexpr int values_argument = table_argument + 1;
constexpr int alpha_argument = table_argument + 2;

Place selected_place(const RecipeBuilder& builder) {
  const Place place = look_up(builder, 1);
  return {builder.value(0) + place.offset, require(place.is_valid, jit::Fault::index_out_of_range)};
}

/// Two lookups become one of offsets, where -1 stands for a bad index: the read or write reports it.
void build_offsets(RecipeBuilder& builder) {
  const Place a = look_up(builder, 0);
  const Place b = look_up(builder, Lookup::argument_count);
  builder.result(where(a.is_valid & b.is_valid, a.offset + b.offset, -1));
}

constexpr launch::Definition offsets_definition = launch::define<build_offsets>("index", "offsets");

const launch::Registration selection_registration{&offsets_definition, &gather_definition,
                                                  &scatter_definition, &scatter_add_definition};

Lookup merged(const Lookup& a, const Lookup& b) {
  Dims shape = a.index.shape();
  broadcast_into("index", shape, b.index.shape());
  Tensor offsets = allocate("index", shape, int64, a.index.device());
  Call call(offsets_definition, offsets.device());
  a.give_to(call);
  b.give_to(call);
  call.output(offsets).map(shape);
  return {.index = std::move(offsets), .size = std::numeric_limits<std::int64_t>::max(), .stride = 1};
}

/// A selection's elements in the memory of one tensor.
class Addresses {
 public:
  Addresses(const Tensor& tensor, const Selection& selection, TensorList indices)
      : tensor_(tensor), selection_(selection) {
    const TensorImpl& self = impl(tensor);
    const auto stride_of = [&](std::int64_t dim) {
      return dim == Selection::by_index || dim >= self.rank() ? 0 : self.strides[dim];
    };
    for (const std::int64_t dim : selection.walks) strides_.push_back(stride_of(dim));
    for (int i = 0; i < selection.indexed.size(); ++i) {
      const auto dim = static_cast<int>(selection.indexed[i]);
      const std::int64_t size = size_at(self.shape, dim);
      Lookup next{indices[i], size, stride_of(dim), selection.wraps ? size : 0};
      lookup_ = i == 0 ? std::move(next) : merged(lookup_, next);
    }
  }

  Call& give_to(Call& call) const {
    call.counter({&selection_.shape, &strides_});
    lookup_.give_to(call);
    return call.table(tensor_);
  }

 private:
  const Tensor& tensor_;
  const Selection& selection_;
  Dims strides_;
  Lookup lookup_;
};

/// With an `alpha` the definition adds, and without one it stores.
void launch_write(const launch::Definition& definition, const Tensor& target, const Selection& selection,
                  TensorList indices, const Operand& values, std::optional<Scalar> alpha = {}) {
  const DType arithmetic = compute_dtype(target.dtype());
  const Addresses addresses(target, selection, indices);
  Call call(definition, target.device());
  addresses.give_to(call);
  if (values.is_tensor()) {
    call.input(values.tensor());
  } else {
    call.number(values.number(), arithmetic);
  }
  if (alpha) call.number(*alpha, arithmetic);
  if (!selection.is_distinct) call.serial_in_slices();
  call.map(selection.shape);
}

std::vector<Tensor> saved_indices(const Backward& backward) {
  std::vector<Tensor> indices;
  indices.reserve(backward.node.saved.size());
  for (std::size_t i = 0; i < backward.node.saved.size(); ++i) indices.push_back(backward.saved(i));
  return indices;
}

/// The target's old value is a write's first input, and the values are its second.
Write begin_write(OpName op, const Tensor& target, TensorList indices, const Operand& values) {
  if (values.is_absent()) fail(op, "expected a tensor or a number to write, got nothing");
  if (values.is_number()) check_fits(op, values.number(), target.dtype());
  std::vector<const Tensor*> sources{values.is_tensor() ? &values.tensor() : nullptr};
  for (const Tensor& index : indices) sources.push_back(&index);
  return {op, target, sources, Write::Pattern::scattered};
}

/// As in PyTorch, values that were stored in one place all get that place's gradient.
Gradients gradient_of_values(const Backward& backward, const Selection& selection) {
  Gradients grads(backward.node.inputs.size());
  if (backward.needs(1)) {
    grads[1] = read_untracked(gather_definition, backward.grad(), selection, saved_indices(backward),
                              contiguous_strides(selection.shape));
  }
  return grads;
}

}  // namespace

constinit const launch::Definition gather_definition = launch::define<build_read>("gather");
constinit const launch::Definition scatter_definition = launch::define<build_store>("scatter");
constinit const launch::Definition scatter_add_definition =
    launch::define<build_add>("scatter_add").with_companions(add_companions);

void build_read(RecipeBuilder& builder) {
  const Place place = selected_place(builder);
  builder.result(load(builder.table(table_argument), place.offset, place.is_valid));
}

void build_store(RecipeBuilder& builder) {
  const Place place = selected_place(builder);
  builder.effect(
      store(builder.table(table_argument), place.offset, builder.value(values_argument), place.is_valid));
}

void build_add(RecipeBuilder& builder) {
  const Place place = selected_place(builder);
  const Expr term = builder.value(values_argument) * builder.value(alpha_argument);
  builder.effect(accumulate(builder.table(table_argument), place.offset, term, place.is_valid));
}

void build_combine(RecipeBuilder& builder, std::string_view function) {
  const Place place = look_up(builder, 1);
  const Expr was_valid = call_helper(builder, "combine.h", function, jit::Type::b8,
                                     {table_address(builder, table_argument), builder.value(0) + place.offset,
                                      builder.value(values_argument), place.is_valid});
  builder.effect(require(was_valid, jit::Fault::index_out_of_range));
}

Selection Selection::along(int dim, const Dims& shape) {
  Selection selection{.shape = shape, .walks = {}, .indexed = dim};
  for (int d = 0; d < shape.size(); ++d) selection.walks.push_back(d == dim ? by_index : d);
  return selection;
}

void check_index(OpName op, const Tensor& tensor, const Tensor& index) {
  const TensorImpl& given = impl(index, op);
  if (given.dtype != int64 && given.dtype != int32)
    fail(op, "the index must be int64 or int32, got {}", given.dtype);
  if (given.device != impl(tensor, op).device)
    fail(op, "the index is on {} and the tensor on {}; move one with to()", given.device, tensor.device());
}

void check_values(OpName op, const Tensor& target, const Tensor& values) {
  const TensorImpl& given = impl(values, op);
  if (given.dtype != target.dtype())
    fail(op, "the values must have the target's dtype {}, got {}", target.dtype(), given.dtype);
  if (given.device != target.device())
    fail(op, "the values are on {} and the target on {}; move one with to()", given.device, target.device());
}

Tensor with_trailing_ones(OpName op, const Tensor& index, int count) {
  if (count <= 0) return index;
  const TensorImpl& self = impl(index, op);
  Dims shape = self.shape;
  Dims strides = self.strides;
  for (int i = 0; i < count; ++i) {
    shape.push_back(1);
    strides.push_back(1);
  }
  return alias(op, index, shape, strides, self.offset, self.dtype);
}

Tensor read_untracked(const launch::Definition& read, const Tensor& tensor, const Selection& selection,
                      TensorList indices, const Dims& strides) {
  Tensor result = allocate_strided(selection.shape, strides, tensor.dtype(), tensor.device());
  const Addresses addresses(tensor, selection, indices);
  Call call(read, tensor.device());
  addresses.give_to(call).output(result).map(selection.shape);
  return result;
}

Tensor spread_gradient(const Tensor& grad, const Dims& shape, const Selection& selection,
                       TensorList indices) {
  Tensor sums = zeros(shape, {.dtype = compute_dtype(grad.dtype()), .device = grad.device()});
  launch_write(scatter_add_definition, sums, selection, indices, grad, 1);
  return sums;
}

Tensor gradient_of_selected(const Tensor& grad, const Dims& shape, const Selection& selection,
                            TensorList indices) {
  if (compute_dtype(grad.dtype()) == grad.dtype() || !selects_few_slices(selection, indices, product(shape)))
    return spread_gradient(grad, shape, selection, indices);
  Tensor result = zeros(shape, {.dtype = grad.dtype(), .device = grad.device()});
  add_to_half_slices(scatter_add_definition, result, selection, indices[0], grad, 1);
  return result;
}

Tensor read_selected(const launch::Definition& read, const Tensor& tensor, const Selection& selection,
                     TensorList indices, const Dims& strides) {
  Tensor result = read_untracked(read, tensor, selection, indices, strides);
  if (!tracks(tensor)) return result;
  record(read.name, {tensor}, {result}, indices,
         [selection, shape = tensor.shape()](const Backward& backward) -> Gradients {
           return {gradient_of_selected(backward.grad(), shape, selection, saved_indices(backward))};
         });
  return result;
}

void store_selected(OpName op, const launch::Definition& store, const Tensor& target,
                    const Selection& selection, TensorList indices, const Operand& values) {
  Write write = begin_write(op, target, indices, values);
  launch_write(store, target, selection, indices, values);
  if (!write.tracks()) return;
  write.record(indices, [selection](const Backward& backward) {
    Gradients grads = gradient_of_values(backward, selection);
    if (!backward.needs(0)) return grads;
    grads[0] = backward.grad().clone();
    launch_write(scatter_definition, grads[0], selection, saved_indices(backward), 0);
    return grads;
  });
}

void add_to_selected(OpName op, const launch::Definition& add, const Tensor& target,
                     const Selection& selection, TensorList indices, const Operand& values,
                     std::optional<Scalar> alpha) {
  const DType arithmetic = compute_dtype(target.dtype());
  const Scalar factor = alpha.value_or(1);
  check_fits(op, factor, arithmetic);
  Write write = begin_write(op, target, indices, values);
  if (arithmetic == target.dtype()) {
    launch_write(add, target, selection, indices, values, factor);
  } else if (values.is_tensor() && selects_few_slices(selection, indices, target.numel())) {
    add_to_half_slices(add, target, selection, indices[0], values.tensor(), factor);
  } else {
    // Rounding each partial sum to a half type would soon stop it growing.
    const Tensor sums = allocate_like(target, arithmetic);
    copy_into(sums, target);
    launch_write(add, sums, selection, indices, values, factor);
    copy_into(target, sums);
  }
  if (!write.tracks()) return;
  write.record(indices, [selection, alpha](const Backward& backward) {
    Gradients grads = gradient_of_values(backward, selection);
    if (grads[1].defined() && alpha) grads[1].mul_(*alpha);
    grads[0] = backward.grad();
    return grads;
  });
}

}  // namespace kiln::ops
