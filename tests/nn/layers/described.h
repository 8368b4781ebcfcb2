#pragma once

#include <string>

#include "support/testing.h"

namespace kiln::test {

/// The parameters and then the buffers, in order: "weight[2, 3] bias[2]".
inline std::string described_state(const nn::Module& module) {
  std::string text;
  for (const auto& items : {module.named_parameters(), module.named_buffers()}) {
    for (const auto& [name, tensor] : items)
      text += (text.empty() ? "" : " ") + name + to_string(tensor.shape());
  }
  return text;
}

}  // namespace kiln::test
