// What the convolution templates share. Their tables are dense and channels-last; t0 and t1 are read, and t2
// is written:
//
//   forward          input,           weight, output
//   input gradient   output gradient, weight, input gradient
//   weight gradient  output gradient, input,  weight gradient
//
// t3 is scratch memory.
#include "sums.h"

struct Extent {
  i64 height;
  i64 width;
};

// How the CPU shares out a pass, seen as a matrix product: a task has one part of each of the three sizes.
// A GPU splits only the depth.
struct Sharing {
  i64 row_parts;
  i64 column_parts;
  i64 depth_parts;
  // The sums in each task's scratch memory.
  i64 scratch_size;
  // Set in the launch that adds up the depth's parts.
  i64 is_joining;
};

struct Arguments {
  Context context;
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
  Sharing sharing;
};
