#pragma once

#include "kiln/autograd.h"
#include "value.h"

namespace kiln::repl {

/// PyTorch's `RemovableHandle`.
Value removable(HookHandle handle);

}  // namespace kiln::repl
