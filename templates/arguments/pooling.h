#pragma once

#include "common.h"

namespace kiln::templates {

// The depth, the height or the width. Adaptive pooling uses only the first two.
struct PoolAxis {
  i64 pixels = 1;
  i64 windows = 1;
  i64 kernel = 1;
  i64 stride = 1;
  i64 padding = 0;
  i64 dilation = 1;
};

// The kernel's `Axis` adds functions to `PoolAxis`, and no field.
template <class Axis = PoolAxis>
struct PoolingArguments {
  i64 images;
  i64 channels;
  i64 is_channels_last;
  Axis deep;
  Axis down;
  Axis across;
  i64 counts_padding;
  // 0 unless it is overridden.
  i64 divisor;
  i64 writes_winners;
  i64 writes_indices;
};

}  // namespace kiln::templates
