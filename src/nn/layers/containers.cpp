#include "kiln/layers/containers.h"

#include "io/input.h"
#include "nn/layers/shared.h"

namespace kiln::nn {

std::size_t detail::checked_position(const char* container, std::int64_t index, std::size_t count) {
  const auto size = static_cast<std::int64_t>(count);
  if (index < -size || index >= size) fail(container, "index {} is out of range for {} items", index, size);
  return index < 0 ? index + size : index;
}

void detail::throw_no_module(std::string_view name) {
  fail("ModuleDict", "it has no module named {}", io::excerpt(name));
}

Tensor Sequential::forward(const Tensor& input) const {
  Tensor value = input;
  for (const Layer& layer : *this) value = layer.forward(value);
  return value;
}

[[gnu::cold]] ParameterList::ParameterList(TensorList tensors) {
  for (const Tensor& tensor : tensors) append(tensor);
}

Tensor& ParameterList::append(Tensor tensor) {
  make_room();
  return add_item(register_parameter(fmt::format("{}", size()), std::move(tensor)));
}

[[gnu::cold]] std::string ParameterList::extra_repr() const {
  std::string text;
  int index = 0;
  for (const Tensor& tensor : *this) {
    text += fmt::format("{}  ({}): ", index == 0 ? "" : "\n", index);
    ++index;
    if (!tensor.defined()) {
      text += "None";
      continue;
    }
    std::string sizes;
    for (const std::int64_t size : tensor.shape())
      sizes += fmt::format("{}{}", sizes.empty() ? "" : "x", size);
    text += fmt::format("Parameter containing: [{} of size {}", kiln::to_string(tensor.dtype()), sizes);
    text += tensor.is_cuda() ? fmt::format(" ({})]", kiln::to_string(tensor.device())) : "]";
  }
  return text;
}

}  // namespace kiln::nn
