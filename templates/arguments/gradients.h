#pragma once

#include "common.h"

namespace kiln::templates {

// As many as fit into a launch.
constexpr int max_gradients = 192;

// One dense tensor. The host leaves its type `void`.
template <class Element = void>
struct GradientEntry {
  Element* data;
  // See chunks.h.
  i64 end;
};

template <class Entry = GradientEntry<>>
struct GradientArguments {
  // The norm's order, the largest norm or the largest value.
  double number;
  // In the norm's last launch, which has no entries: the partial results to combine.
  i64 partial_count;
  i64 entry_count;
  Entry entries[max_gradients];
};

}  // namespace kiln::templates
