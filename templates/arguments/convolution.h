#pragma once

#include "common.h"
#include "epilogue.h"

namespace kiln::templates {

struct Extent {
  i64 height;
  i64 width;
};

// The CPU sums this many terms from zero and then adds them to the total, which keeps long sums accurate.
constexpr int convolution_sum_depth = 256;
// The most rows that the CPU multiplies at a time: positions of the window, or filters for their gradient.
constexpr int max_convolution_rows = 800;
// The most weights for each result in a depthwise convolution, which lists them on its stack.
constexpr int max_depthwise_terms = 1024;

// Into how many parts the CPU cuts each size of a pass. A piece of work has one part of each, and a task is
// some consecutive pieces. A GPU cuts only the depth.
struct Sharing {
  // The window's positions. A size is cut only if those before it are cut into single elements.
  i64 image_parts = 1;
  i64 down_parts = 1;
  i64 across_parts = 1;
  i64 group_parts = 1;
  i64 column_parts = 1;
  // Of a weight's gradient, whose rows are filters, and whose depth is the parts of the positions.
  i64 row_parts = 1;
  i64 depth_parts = 1;

  i64 tasks = 1;
  // The sums in each task's scratch memory, and those of them for a padded copy of the source. Without any,
  // the source is read in place.
  i64 scratch_size = 0;
  i64 staged_size = 0;
};

enum class ConvolutionStep : i64 {
  compute,
  // The same, where the weight is what `pack` made.
  compute_packed,
  pack,
  // The same as `compute`, into sums of a weight's gradient that `join` then adds up and rounds.
  compute_parts,
  join,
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
  i64 is_input_gradient;
  // Whether the CPU has AVX-512's dot product of bfloat16.
  i64 has_dot_instruction = 0;
  ConvolutionStep step = ConvolutionStep::compute;
  Sharing sharing{};
  Epilogue epilogue{};
};

}  // namespace kiln::templates
