#pragma once

#include "common.h"

namespace kiln::templates {

// As many as fit into a launch.
constexpr int max_entries = 56;
constexpr int max_moments = 3;

// One parameter. The host knows none of the types, and leaves them `void`.
template <class Element = void, class Real = void, class Tally = void>
struct OptimizerEntry {
  Element* parameter;
  const Element* gradient;
  Real* moments[max_moments];
  Tally* tally;
  // See chunks.h.
  i64 end;
};

template <class Entry = OptimizerEntry<>>
struct OptimizerArguments {
  // Set in the first pass.
  i64 prepares;
  // A bool that cancels both passes, or null.
  const unsigned char* skip;
  i64 entry_count;
  Entry entries[max_entries];
};

}  // namespace kiln::templates
