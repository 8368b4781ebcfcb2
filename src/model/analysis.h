#pragma once

// What a program's nodes imply: which slots share memory and are written, whose strides matter, the mode, and
// when each slot can be dropped. The file's signature says none of this.

#include "model/program.h"
#include "model/schema.h"

namespace kiln::model {

/// `metas` has, for each slot, what the file records of its tensor, or null.
void analyse(Program& program, const std::vector<const Json*>& metas);

/// Whether the node writes to its first argument, and returns that.
bool works_in_place(const Node& node);
/// Whether its results may share memory with its first argument.
bool makes_views(const Node& node);

}  // namespace kiln::model
