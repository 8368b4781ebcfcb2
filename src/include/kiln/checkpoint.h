#pragma once

// All that a training run needs in order to go on, in one .safetensors file.

#include <string>

#include "kiln/io.h"
#include "kiln/module.h"
#include "kiln/optim.h"

namespace kiln::nn {

/// Writes the model, the optimizer, the random state and `extra`, such as `{{"epoch", kiln::tensor(3)}}`.
/// Whatever happens, the path holds the whole old checkpoint or the whole new one.
KILN_API void save_checkpoint(const std::string& path, const Module& model, const optim::Optimizer& optimizer,
                              const NamedTensors& extra = {});

/// Restores the first three, and returns `extra` on the CPU. If any part does not fit, nothing has changed.
KILN_API NamedTensors load_checkpoint(const std::string& path, Module& model, optim::Optimizer& optimizer);

}  // namespace kiln::nn
