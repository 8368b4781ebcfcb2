#pragma once

#include <string>
#include <string_view>

#include "jit/recipe.h"
#include "jit/target.h"
#include "jit/variant.h"

namespace kiln::jit {

/// A CUDA source with this line is compiled as all are on the CPU: a product is rounded before it is added.
/// So expressions give the same bits in one kernel as in several.
inline constexpr std::string_view no_contraction_line = "// Compile with --fmad=false.";

/// The kernel as people read it: its operands, its expressions and its template, with `#include` lines for
/// the headers that all kernels share.
std::string generate_source(const Recipe& recipe, const Variant& variant, Platform platform);

/// The translation unit that a compiler gets: each `#include "..."` of a template replaced, once, by its
/// text.
std::string expand_includes(std::string_view source);

/// A rough count of cycles for one element, which decides how early the CPU uses threads.
int element_cost(const Recipe& recipe);

}  // namespace kiln::jit
