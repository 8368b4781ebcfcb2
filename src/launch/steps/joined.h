#pragma once

// The kernel of a loop with several parts, whose recipe is theirs composed. Each part's results are rounded
// to their dtypes before the next one reads them, so the bits are those of the parts run one by one.

#include "launch/steps/step.h"

namespace kiln::launch {

/// More would compile slowly for little gain.
inline constexpr std::size_t max_parts = 32;

/// Sets the definition and the signature of a joined loop, after the last change to its parts or operands.
void name_kernel(Loop& loop);

/// "mul + add + relu".
std::string names_of_parts(const Loop& loop);

}  // namespace kiln::launch
