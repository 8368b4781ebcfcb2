#pragma once

// Matrix products: how batches are merged, and whether a vendor's library or the template runs.

#include "launch/call.h"
#include "templates/arguments/epilogue.h"

namespace kiln::launch {

/// A tensor read as a batch of matrices. Its first `batch_rank` dimensions are the batch.
struct Matrices {
  const Tensor* tensor = nullptr;
  int batch_rank = 0;
  std::int64_t rows = 1;
  std::int64_t columns = 1;
  std::int64_t row_stride = 0;
  std::int64_t column_stride = 0;

  Matrices transposed() const { return {tensor, batch_rank, columns, rows, column_stride, row_stride}; }
};

/// `out = alpha * a @ b + beta * addend`, all of one dtype, except that `b` may have a half type where the
/// others are float32.
struct Product {
  Matrices a;
  Matrices b;
  /// One matrix, which broadcasts to `out`. It is not read when `beta` is 0.
  Matrices addend{};
  Scalar alpha = 1;
  Scalar beta = 0;
  /// Null, or what `pack_weight` made of `b`. Then `b` gives the sizes, and none of its elements is read.
  const Tensor* packed_b = nullptr;
  /// Its `work` must last until the product has run.
  templates::Epilogue epilogue{};
};

struct ProductKernels {
  /// One whose recipe `build_product` makes.
  const Definition& tiles;
  /// The sum of the products of two inputs.
  const Definition& dot;
  const Definition& copy;
  /// One whose recipe `build_weight_packing` makes.
  const Definition& pack;
};

void build_product(RecipeBuilder& builder);
void build_weight_packing(RecipeBuilder& builder);

/// `out` is new and contiguous. Its first `batch_rank` dimensions are the operands' batches, broadcast.
/// Returns whether there is an epilogue and it is applied. It is on the CPU, unless `out` has at most one
/// element, or its last dimension is not the kernel's columns, as for some products with a vector.
bool multiply(const ProductKernels& kernels, const Product& product, const Tensor& out, int batch_rank);

/// A copy of `b`, of about its size, that the CPU multiplies by with no further copying, whatever the other
/// operand and the number of threads. Undefined where that gains nothing: on a GPU, for integers, for a batch
/// of different matrices, and for a narrow or empty one.
///
/// The results have the bits that `b` itself gives, except where `b` is dense along k and meets at most 16
/// rows, and where AVX-512's bfloat16 dot product multiplies at most 12. Those are summed in another order.
Tensor pack_weight(const ProductKernels& kernels, const Matrices& b);

}  // namespace kiln::launch
