#pragma once

// How a row operation's work is shared out on each device.

#include "launch/rows_kernels.h"
#include "templates/arguments/rows.h"

namespace kiln::launch {

struct RowLayout {
  /// A row is the dimensions from `first` up to `last`. The rows' elements are of `dtype`.
  RowLayout(const RowKernel& kernel, const Dims& shape, int first, int last, DType dtype, Device device,
            bool sums_parameters);

  Geometry geometry;
  templates::RowArguments arguments{};
  /// The tasks or blocks that each add up their own part of the parameters' gradients.
  std::int64_t parts = 0;
  /// Whether the kernel holds a whole row that a prologue computes.
  bool holds_rows = true;
  /// Where blocks share a row: the launches, and the memory in which they leave totals for each other.
  int stages = 1;
  std::int64_t spare_bytes = 0;
};

}  // namespace kiln::launch
