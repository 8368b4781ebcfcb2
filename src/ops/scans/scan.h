#pragma once

// What every scan shares: a recipe for templates/scan.h, and its passes.

#include "kiln/tensor.h"
#include "launch/definition.h"

namespace kiln::ops {

struct ScanTraits {
  /// `combine` is one quick operation that commutes, so the CPU may spend more of them to wait less.
  bool is_arithmetic = false;
  /// It runs from the last element of a line to the first.
  bool is_reversed = false;
};

/// Writes a scan's recipe in terms of the current element. Tensors are numbered as `run_scan` takes them.
class ScanBuilder {
 public:
  ScanBuilder(launch::RecipeBuilder& builder, ScanTraits traits);

  /// The element's index along the scanned dimension.
  const jit::Expr& position() const { return position_; }
  jit::Expr read(int tensor) const;
  /// The element at the next or the previous index, or `otherwise` at the end of the line.
  jit::Expr read_next(int tensor, const jit::Expr& otherwise) const;
  jit::Expr read_previous(int tensor, const jit::Expr& otherwise) const;
  void write(int tensor, const jit::Expr& value);

  /// Returns the totals of `values` up to and including this element. `combine` takes the earlier total
  /// first, and need not commute. There are at most two values.
  jit::Exprs accumulate(jit::Exprs values, jit::Exprs identity, launch::RecipeBuilder::Combine combine);

 private:
  jit::Table table(int tensor) const;

  launch::RecipeBuilder& builder_;
  jit::Expr offset_;
  jit::Expr position_;
  jit::Expr step_;
  jit::Expr length_;
};

/// The tensors are contiguous and of one shape: the input, the result (which may be the input), and any
/// others. The kernel's signature has a table of totals after the first two, float64 for a float result and
/// else int64.
void run_scan(const launch::Definition& definition, TensorList tensors, int dim);

/// The tensor's elements, contiguous and outside the gradient graph.
Tensor scannable(const Tensor& tensor);

}  // namespace kiln::ops
