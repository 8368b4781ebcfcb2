#pragma once

#include "launch/product.h"
#include "launch/steps/step.h"

namespace kiln::launch {

/// A call of `multiply`.
class ProductWork final : public Work {
 public:
  enum Operand : std::uint8_t { a, b, addend, out };

  /// Returns false unless this thread is recording steps.
  static bool defer(const ProductKernels& kernels, const Product& product, const Tensor& out, int batch_rank);

  ProductWork(const ProductKernels& with, const Product& sizes, int rank)
      : kernels(with), product(sizes), batch_rank(rank) {}

  std::string name() const override { return is_packed ? "packed matmul" : "matmul"; }
  void run(std::span<const Tensor> tensors) const override { run_with_epilogue(tensors, {}); }
  std::string identity() const override;
  double operations(std::span<const Place> operands) const override;
  std::optional<Finished> finished(std::span<const Place> operands) const override;
  bool run_with_epilogue(std::span<const Tensor> tensors, const templates::Epilogue& epilogue) const override;

  ProductKernels kernels;
  /// Its tensors are not to be used.
  Product product;
  int batch_rank;
  /// Then the operand `b` is what `pack_weight` made.
  bool is_packed = false;
};

}  // namespace kiln::launch
