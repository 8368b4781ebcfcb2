#pragma once

// Matrix products: how batches are merged, and whether a vendor's library or the template runs.

#include "launch/call.h"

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

/// `out = alpha * a @ b + beta * addend`, all of one dtype.
struct Product {
  Matrices a;
  Matrices b;
  /// One matrix, which broadcasts to `out`. It is not read when `beta` is 0.
  Matrices addend{};
  Scalar alpha = 1;
  Scalar beta = 0;
};

struct ProductKernels {
  /// One whose recipe `build_product` makes.
  const Definition& tiles;
  /// The sum of the products of two inputs.
  const Definition& dot;
  const Definition& copy;
};

void build_product(RecipeBuilder& builder);

/// `out` is new and contiguous. Its first `batch_rank` dimensions are the operands' batches, broadcast.
void multiply(const ProductKernels& kernels, const Product& product, const Tensor& out, int batch_rank);

}  // namespace kiln::launch
