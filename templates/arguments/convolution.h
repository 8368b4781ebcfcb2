#pragma once

#include "common.h"

namespace kiln::templates {

struct Extent {
  i64 height;
  i64 width;
};

// How the CPU shares out a pass, seen as a matrix product: a task has one part of each of the three sizes.
// A GPU splits only the depth.
struct Sharing {
  i64 row_parts = 1;
  i64 column_parts = 1;
  i64 depth_parts = 1;
  // The sums in each task's scratch memory.
  i64 scratch_size = 0;
};

struct ConvolutionArguments {
  i64 batch;
  i64 groups;
  // Of one group.
  i64 in_channels;
  i64 out_channels;
  Extent input;
  Extent kernel;
  Extent output;
  Extent stride;
  Extent padding;
  Extent dilation;
  // An element for each of the result's channels. The weight's gradient has none.
  i64 has_bias;
  Sharing sharing{};
  // Set in the launch that adds up the depth's parts.
  i64 is_joining = 0;
};

}  // namespace kiln::templates
