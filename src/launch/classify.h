#pragma once

// The one place that tells 0-dim and 0-size tensors from the rest.

#include <span>

#include "core/layout.h"
#include "jit/variant.h"
#include "kiln/inspect.h"

namespace kiln::launch {

/// An input, a counter or an output. Its layout broadcasts to the iteration space, and its strides may be
/// negative.
struct View {
  /// The address of the first element, or a counter's first value.
  std::uint64_t start;
  Layout layout;
  DType dtype;
  bool is_counter;
};

struct Axis {
  std::int64_t size;
  std::int64_t strides[jit::max_operands];
};

/// An iteration space after dropping size-1 dimensions, ordering by stride and merging.
struct Space {
  ShapeClass shape_class;
  /// False only when there is nothing to write.
  bool needs_launch;
  jit::Variant variant;
  /// Elements that are written, and elements that are reduced into each.
  std::int64_t outputs;
  std::int64_t count;
  /// The reduced axes, then the kept ones; each group fastest first. There is always a kept axis, and in a
  /// reduction a reduced one, if only of size 1.
  int reduced_rank;
  int rank;
  Axis axes[Dims::capacity + 1];

  int kept_rank() const { return rank - reduced_rank; }
  /// The axis that the variant's accesses describe.
  const Axis& run(const jit::Variant& of) const {
    return axes[of.form == jit::Form::columns ? reduced_rank : 0];
  }
};

/// `views` holds `inputs` inputs and then the outputs. `reduced` is absent for an elementwise kernel.
void classify(const Dims& shape, std::span<const View> views, int inputs, std::optional<DimMask> reduced,
              Space& space);

}  // namespace kiln::launch
