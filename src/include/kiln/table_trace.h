#pragma once

// `fuse` for callers that go through the table of operations.

#include <functional>
#include <optional>
#include <string_view>

#include "kiln/symbol.h"
#include "kiln/table.h"

namespace kiln::table {

/// What a call of an entry is within a fused function, or nothing if it cannot be fused. `operand` gives the
/// Symbol for a parameter whose argument is a tensor or a number.
KILN_API std::optional<Symbol> trace(const Args& args,
                                     const std::function<Symbol(std::string_view)>& operand);

}  // namespace kiln::table
