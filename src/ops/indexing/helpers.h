#pragma once

// An expression has no loops, so a kernel that needs one for each element calls a function in templates/.

#include <string>

#include "launch/definition.h"

namespace kiln::ops {

/// A table as an argument of `call_helper`, which receives a pointer to its elements.
inline jit::Expr table_address(const launch::RecipeBuilder& builder, int argument) {
  return jit::variable(builder.table(argument).name, jit::Type::i64);
}

/// A recipe may call the functions of one file.
inline jit::Expr call_helper(launch::RecipeBuilder& builder, std::string_view file, std::string_view function,
                             jit::Type result, jit::Exprs arguments) {
  builder.recipe().snippet = std::string("#include \"").append(file).append("\"");
  return jit::call(function, result, std::move(arguments));
}

}  // namespace kiln::ops
