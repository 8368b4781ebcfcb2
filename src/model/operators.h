#pragma once

// From ATen's operators, as a file names them, to the entries of the table.

#include <string>
#include <vector>

#include "model/program.h"

namespace kiln::model {

struct NamedArgument {
  std::string name;
  Argument argument;
  /// A value of the kind that it will have, which is enough to choose among overloads.
  Value likeness;
};

/// Fills in the entry and the arguments for `node.target`. Returns what kiln lacks, or nothing.
std::optional<std::string> resolve_operator(Node& node, std::vector<NamedArgument> arguments);

/// "add" for "add_", and "__and__" for "__iand__"; empty for an operator that does not work in place.
std::string plain_form(std::string_view name);

/// Whether a node says only what the file records anyway, and so need not run.
bool is_annotation(std::string_view target);

/// Turns a `view` into one that copies where the strides forbid a view.
void let_view_copy(Node& node);

}  // namespace kiln::model
