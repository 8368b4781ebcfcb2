#include "launch/steps/quantised_work.h"

#include "launch/steps/recording.h"

namespace kiln::launch {

bool QuantisedWork::defer(const Definition& definition, const QuantisedProduct& product, const Tensor& out) {
  Recording* recording = Recording::keeping();
  if (recording == nullptr) return false;
  const Tensor none;
  const Given tensors[] = {*product.a.tensor, *product.values, *product.scales,
                           product.bias != nullptr ? *product.bias : none, written(out)};
  recording->add(std::make_shared<QuantisedWork>(definition, product.a), tensors);
  return true;
}

std::string QuantisedWork::identity() const {
  return fmt::format("{} {} {} {} {}", name(), a_.rows, a_.columns, a_.row_stride, a_.column_stride);
}

double QuantisedWork::operations(std::span<const Place> operands) const {
  return 2 * static_cast<double>(product(operands[out].shape)) * static_cast<double>(a_.columns);
}

std::optional<Work::Finished> QuantisedWork::finished(std::span<const Place> operands) const {
  const std::int64_t columns = operands[out].shape.back();
  return columns > 1 ? std::optional(Finished{out, columns}) : std::nullopt;
}

bool QuantisedWork::run_with_epilogue(std::span<const Tensor> tensors,
                                      const templates::Epilogue& epilogue) const {
  QuantisedProduct bound{a_, &tensors[values], &tensors[scales],
                         tensors[bias].defined() ? &tensors[bias] : nullptr, epilogue};
  bound.a.tensor = &tensors[a];
  return multiply_quantised(definition_, bound, tensors[out]);
}

}  // namespace kiln::launch
