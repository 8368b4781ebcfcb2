#pragma once

// What a schedule must know of a kernel's recipe.

#include "launch/definition.h"

namespace kiln::launch {

struct Traits {
  /// Whether its expressions alone say what it does, so that they can be joined with others.
  bool is_joinable = false;
  /// It moves a half type's bits, which a joined kernel would read as numbers.
  bool moves_bits = false;
  bool may_fault = false;
  bool reduces = false;
  /// A bit for each table, by its order among the tables.
  std::uint64_t written_tables = 0;
  /// See `jit::element_cost`.
  int cost = 1;
};

/// Worked out once. Throws as `make_recipe` does.
const Traits& traits_of(const Definition& definition, const Signature& signature);

/// The `jit::require`s among the expressions, at any depth.
jit::Exprs checks_in(const jit::Exprs& expressions);

}  // namespace kiln::launch
