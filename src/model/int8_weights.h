#pragma once

// Rewriting a program so that its products and embeddings read int8 weights.

#include "model/program.h"

namespace kiln::model {

/// Replaces each parameter that is only ever the matrix of a product or an embedding by two buffers, its
/// values and its scales. `ties` has, for each of the state, the position of the first that is the same
/// tensor, or nothing if its memory may be written. Call it before `set_precision`.
void use_int8_weights(Program& program, std::span<const std::optional<std::size_t>> ties);

}  // namespace kiln::model
