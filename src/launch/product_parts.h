#pragma once

// What the files of the matrix product share.

#include "launch/product.h"
#include "templates/arguments/matmul.h"

namespace kiln::launch {

/// The side of one block's tile.
inline constexpr std::int64_t cuda_tile_size = 64;
/// The most rows of a product that a GPU sums as dot products.
inline constexpr std::int64_t cuda_dot_rows = 4;

struct BatchAxis {
  std::int64_t size = 1;
  std::int64_t a_stride = 0;
  std::int64_t b_stride = 0;
  std::int64_t out_stride = 0;
};

/// A product with its batch dimensions merged, fastest first.
struct MergedProduct : Product {
  MergedProduct(const Product& product, const Tensor& out, int batch_rank);

  std::int64_t m() const { return a.rows; }
  std::int64_t n() const { return b.columns; }
  std::int64_t k() const { return a.columns; }
  bool adds() const { return beta.to<double>() != 0; }

  /// Whether `a` and `b` have changed places, which makes a column of results a row.
  bool is_transposed = false;
  std::int64_t batch = 1;
  int rank = 0;
  BatchAxis axes[max_rank];
};

/// Has cuBLASLt do the work. False when it is missing or refuses.
bool run_library_product(const ProductKernels& kernels, const Product& product, const Tensor& out,
                         int batch_rank);
/// Tells the manifest what cuBLASLt would be asked, whichever device this is.
void note_library_product(const ProductKernels& kernels, const Product& product, const Tensor& out,
                          int batch_rank);

/// Chooses the method and the tasks in `arguments`, and returns roughly what the tasks cost, in cycles.
double plan_cpu_product(const MergedProduct& product, DType dtype, templates::ProductArguments& arguments);

}  // namespace kiln::launch
