#pragma once

#include "launch/definition.h"

namespace kiln::ops {

/// The sum of two inputs, for launchers that add a bias.
extern const launch::Definition& add_definition;

}  // namespace kiln::ops
