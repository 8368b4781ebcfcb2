#pragma once

// How Python nested a model's inputs and outputs, from the tree specifications in the file.

#include "model/schema.h"

namespace kiln::model {

struct Leaf {
  Nesting* nesting;
  /// The keys and positions that lead to it.
  std::vector<std::string> path;
};

/// Every leaf is a tensor until the caller says otherwise.
Nesting read_input_nesting(const Json& graph_module);
Nesting read_output_nesting(const Json& graph_module);

/// In PyTorch's flattened order.
std::vector<Leaf> leaves_of(Nesting& nesting);

std::string join_path(std::span<const std::string> path, char separator);

}  // namespace kiln::model
