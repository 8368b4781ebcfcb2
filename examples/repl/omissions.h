#pragma once

#include <string_view>

namespace kiln::repl {

/// Throws a NameError that gives the reason, if this is a name of PyTorch's that kiln leaves out on purpose.
/// It is a full name that has no binding: "torch.fft", "Tensor.det".
void refuse_if_left_out(std::string_view path);

}  // namespace kiln::repl
