#pragma once

#include "launch/quantised.h"
#include "launch/steps/step.h"

namespace kiln::launch {

/// A call of `multiply_quantised`.
class QuantisedWork final : public Work {
 public:
  /// Returns false unless this thread is recording steps.
  static bool defer(const Definition& definition, const QuantisedProduct& product, const Tensor& out);

  QuantisedWork(const Definition& definition, const Matrices& sizes) : definition_(definition), a_(sizes) {}

  std::string name() const override { return "int8 matmul"; }
  void run(std::span<const Tensor> tensors) const override { run_with_epilogue(tensors, {}); }
  std::string identity() const override;
  double operations(std::span<const Place> operands) const override;
  std::optional<Finished> finished(std::span<const Place> operands) const override;
  bool run_with_epilogue(std::span<const Tensor> tensors, const templates::Epilogue& epilogue) const override;

 private:
  enum Operand : std::uint8_t { a, values, scales, bias, out };

  const Definition& definition_;
  /// Its tensor is not to be used.
  Matrices a_;
};

}  // namespace kiln::launch
