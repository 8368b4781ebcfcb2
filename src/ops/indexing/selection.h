#pragma once

// Elements of a tensor that index tensors choose. Every gather and scatter is a read or a write of one of
// these, and so is its derivative.

#include <vector>

#include "autograd/history.h"
#include "launch/definition.h"

namespace kiln::ops {

/// It holds no stride and no tensor, so it serves the gradient as well as the tensor.
struct Selection {
  static constexpr int by_index = -1;

  Dims shape;
  /// For each dimension of `shape`, the tensor's dimension that it walks along, or `by_index`.
  Dims walks;
  /// The tensor's dimension that each index tensor addresses. The index tensors broadcast to `shape`.
  Dims indexed;
  /// Whether a negative index counts from the end. Otherwise it is out of range.
  bool wraps = false;
  /// Whether no element can be chosen twice.
  bool is_distinct = false;

  /// One index tensor replaces the position along `dim`.
  static Selection along(int dim, const Dims& shape);
};

// The kernels. An operation defines them under its own name, which is then the one that a bad index reports.
void build_read(launch::RecipeBuilder& builder);
void build_store(launch::RecipeBuilder& builder);
void build_add(launch::RecipeBuilder& builder);
/// The kernels of half_sums.h, for a definition that `build_add` builds.
inline constexpr std::string_view add_companions =
    "index_add.claim({1}, number int64, number int64, table int64, counter int64) as {6}\n"
    "index_add.owners({1}, number int64, number int64, table int64) -> {1} as {6}\n"
    "index_add.settle({1}, number int64, number int64, table int64, counter int64, {5}, table {6}, "
    "counter int64, number int64) as {6}";
/// Takes a store's arguments, and calls this function of templates/combine.h instead of storing.
void build_combine(launch::RecipeBuilder& builder, std::string_view function);

/// Refuses an index that is not int64 or int32, or not on the tensor's device.
void check_index(OpName op, const Tensor& tensor, const Tensor& index);
/// Refuses values of another dtype or device than the target's.
void check_values(OpName op, const Tensor& target, const Tensor& values);
/// The same elements with `count` more dimensions of size 1 at the end.
Tensor with_trailing_ones(OpName op, const Tensor& index, int count);

/// A new tensor with those dense strides. Nothing is recorded.
Tensor read_untracked(const launch::Definition& read, const Tensor& tensor, const Selection& selection,
                      TensorList indices, const Dims& strides);
/// The gradient of a tensor of `shape`, given that of its selected elements.
Tensor spread_gradient(const Tensor& grad, const Dims& shape, const Selection& selection, TensorList indices);
/// The same, but in the dtype of `grad` wherever that saves converting the whole of it later.
Tensor gradient_of_selected(const Tensor& grad, const Dims& shape, const Selection& selection,
                            TensorList indices);

/// These three are recorded. `values` has the target's dtype and broadcasts to the selection.
Tensor read_selected(const launch::Definition& read, const Tensor& tensor, const Selection& selection,
                     TensorList indices, const Dims& strides);
void store_selected(OpName op, const launch::Definition& store, const Tensor& target,
                    const Selection& selection, TensorList indices, const Operand& values);
void add_to_selected(OpName op, const launch::Definition& add, const Tensor& target,
                     const Selection& selection, TensorList indices, const Operand& values,
                     std::optional<Scalar> alpha = {});

extern const launch::Definition gather_definition;
extern const launch::Definition scatter_definition;
extern const launch::Definition scatter_add_definition;

}  // namespace kiln::ops
