#pragma once

#include "common.h"

namespace kiln::templates {

// As many as fit into a launch.
constexpr int max_entries = 56;

// One parameter. The host knows none of the types, and leaves them `void`.
template <class Element = void, class Real = void, class Tally = void>
struct OptimizerEntry {
  Element* parameter;
  const Element* gradient;
  Real* moments[2];
  Tally* tally;
  i64 length;
  // The chunks of this entry and of those before it.
  i64 chunks_end;
};

template <class Entry = OptimizerEntry<>>
struct OptimizerArguments {
  // Set in the first pass.
  i64 prepares;
  i64 entry_count;
  Entry entries[max_entries];
};

}  // namespace kiln::templates
