#include "launch/signature.h"

#include <bit>

namespace kiln::launch {
namespace {

DType first_output(const Signature& signature) {
  for (int slot = 0; slot < signature.size(); ++slot) {
    if (signature.role(slot) == Role::output) return signature.dtype(slot);
  }
  return float32;
}

}  // namespace

DType Signature::promoted() const {
  return promoted_ == 0 ? first_output(*this) : static_cast<DType>(promoted_ - 1);
}

std::uint64_t Signature::hash() const {
  std::uint64_t result = 0;
  for (const std::uint64_t word : std::bit_cast<std::array<std::uint64_t, sizeof(Signature) / 8>>(*this)) {
    result = std::rotl(result, 23) + word;
  }
  return result;
}

std::string to_string(const Signature& signature) {
  constexpr std::string_view prefixes[] = {"", "", "number ", "counter ", "table "};
  std::string arguments;
  std::string outputs;
  for (int slot = 0; slot < signature.size(); ++slot) {
    std::string& list = signature.role(slot) == Role::output ? outputs : arguments;
    if (!list.empty()) list += ", ";
    list.append(prefixes[static_cast<int>(signature.role(slot))]).append(to_string(signature.dtype(slot)));
  }
  std::string text = "(" + arguments + ")";
  if (!outputs.empty()) text += " -> " + outputs;
  if (signature.promoted() != first_output(signature))
    text.append(" as ").append(to_string(signature.promoted()));
  int attributes = Signature::max_attributes;
  while (attributes > 0 && signature.attribute(attributes - 1) == 0) --attributes;
  for (int i = 0; i < attributes; ++i)
    text += (i == 0 ? " with " : ", ") + std::to_string(signature.attribute(i));
  return text;
}

}  // namespace kiln::launch
