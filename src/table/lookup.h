#pragma once

// Finding the entry that a name and some named arguments mean.

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "kiln/table.h"

namespace kiln::table {

/// An entry with its signature parsed. It is never destroyed.
struct Overload {
  const Entry* entry;
  std::vector<Parameter> parameters;
};

/// The entries of this name, in order. A submodule's dot may be written as an underscore, as ATen does, and
/// `name_` finds those of `name` that have an in-place form.
std::vector<const Overload*> overloads_named(std::string_view name);

/// For each parameter, the place of its argument, or `uses_default`.
using Sources = std::vector<int>;
inline constexpr int uses_default = -1;

/// Nothing if an argument is unknown, missing or of a kind that its annotation excludes.
std::optional<Sources> match_by_name(const Overload& overload, std::span<const Keyword> arguments);

}  // namespace kiln::table
