#include "launch/steps/product_work.h"

#include "launch/steps/recording.h"

namespace kiln::launch {

bool ProductWork::defer(const ProductKernels& kernels, const Product& product, const Tensor& out,
                        int batch_rank) {
  Recording* recording = Recording::keeping();
  if (recording == nullptr) return false;
  const Tensor none;
  const bool adds = product.beta.to<double>() != 0;
  const Given tensors[] = {*product.a.tensor, *product.b.tensor, adds ? *product.addend.tensor : none,
                           written(out)};
  recording->add(std::make_shared<ProductWork>(kernels, product, batch_rank), tensors);
  return true;
}

std::string ProductWork::identity() const {
  std::string text =
      fmt::format("{} {} {} {}", name(), batch_rank, to_string(product.alpha), to_string(product.beta));
  for (const Matrices* each : {&product.a, &product.b, &product.addend})
    text += fmt::format(" {} {} {} {} {}", each->batch_rank, each->rows, each->columns, each->row_stride,
                        each->column_stride);
  return text;
}

double ProductWork::operations(std::span<const Place> operands) const {
  return 2 * static_cast<double>(kiln::product(operands[out].shape)) * static_cast<double>(product.a.columns);
}

std::optional<Work::Finished> ProductWork::finished(std::span<const Place> operands) const {
  const Dims& shape = operands[out].shape;
  if (shape.empty() || shape.back() == 1 || shape.back() != product.b.columns) return std::nullopt;
  return Finished{out, shape.back()};
}

bool ProductWork::run_with_epilogue(std::span<const Tensor> tensors,
                                    const templates::Epilogue& epilogue) const {
  Product bound = product;
  bound.a.tensor = &tensors[a];
  bound.b.tensor = &tensors[b];
  bound.addend.tensor = &tensors[addend];
  bound.epilogue = epilogue;
  if (is_packed) {
    bound.packed_b = &tensors[b];
    bound.b = {&tensors[b], 0, product.b.rows, product.b.columns, 1, product.b.rows};
  }
  return multiply(kernels, bound, tensors[out], batch_rank);
}

}  // namespace kiln::launch
