#pragma once

#include <string_view>

#include "kiln/tensor.h"

namespace kiln::repl {

/// For `isinstance`: whether `type` is a name such as "torch.FloatTensor" that this tensor has.
bool has_tensor_type(const Tensor& tensor, std::string_view type);

}  // namespace kiln::repl
