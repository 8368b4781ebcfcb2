#pragma once

#include "common.h"

namespace kiln::templates {

struct BatchNormArguments {
  i64 outer;
  i64 channels;
  i64 inner;
  i64 strip;
  i64 splits;
  // GPU only: whether `cuda_pack` neighbours can be moved at once.
  i64 packs;
  i64 gathers;
  i64 finishes;
  i64 training;
  i64 writes_output;
  i64 raises_batches;
  i64 has_momentum;
  // Each is -1 when its tensor is absent.
  i64 weight_stride;
  i64 bias_stride;
  i64 running_mean_stride;
  i64 running_var_stride;
};

}  // namespace kiln::templates
