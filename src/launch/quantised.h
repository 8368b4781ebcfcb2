#pragma once

// Weights as int8 with a scale for each group; templates/arguments/quantised.h has their form.

#include "launch/product.h"

namespace kiln::launch {

/// `out = a @ weight.T + bias`, where `a` is one matrix, and it, the bias and `out` have one dtype.
struct QuantisedProduct {
  Matrices a;
  /// Both are contiguous.
  const Tensor* values = nullptr;
  const Tensor* scales = nullptr;
  /// Null, or a vector.
  const Tensor* bias = nullptr;
  /// The CPU always applies it, and a GPU never. Its `work` must last until the product has run.
  templates::Epilogue epilogue{};
};

void build_quantisation(RecipeBuilder& builder);
void build_quantised_product(RecipeBuilder& builder);

/// Fills `values` and `scales` from the matrix `weight`.
void quantise(const Definition& definition, const Tensor& weight, const Tensor& values, const Tensor& scales);

/// `out` is new and contiguous, and its last dimension is the weight's rows. Returns whether there is an
/// epilogue and it is applied.
bool multiply_quantised(const Definition& definition, const QuantisedProduct& product, const Tensor& out);

}  // namespace kiln::launch
