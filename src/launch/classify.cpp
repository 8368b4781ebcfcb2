#include "launch/classify.h"

#include <algorithm>
#include <cstdlib>

namespace kiln::launch {
namespace {

using jit::Access;
using jit::Form;

/// Below this, a tile is mostly padding.
constexpr std::int64_t min_tiled_size = 16;
/// Rows this short are reduced many at a time, as columns are.
constexpr std::int64_t max_short_row = 8;
/// Leaves room in 32 bits for a grid-stride loop's last step.
constexpr std::int64_t max_narrow_count = std::int64_t{1} << 30;

class Classifier {
 public:
  Classifier(std::span<const View> views, int inputs, Space& space)
      : views_(views), operands_(static_cast<int>(views.size())), inputs_(inputs), space_(space) {}

  void run(const Dims& shape, std::optional<DimMask> reduced) {
    is_reduction_ = reduced.has_value();
    gather(shape, reduced.value_or(0));
    space_.needs_launch = space_.outputs != 0;
    space_.rank = 0;
    if (space_.outputs == 0 || space_.count == 0) {
      // No input is read, so only the outputs can order the dimensions.
      first_to_order_ = inputs_;
      order_and_merge();
      return name(ShapeClass::empty, Form::general);
    }
    first_to_order_ = is_reduction_ ? 0 : inputs_;
    order_and_merge();
    if (found_ == 0) return name(ShapeClass::scalar, Form::scalar);
    if (is_reduction_) return name_reduction();
    name_map();
  }

 private:
  /// Drops the dimensions of size 1, and lists the others from last to first.
  void gather(const Dims& shape, DimMask reduced) {
    space_.outputs = 1;
    space_.count = 1;
    for (int dim = shape.size() - 1; dim >= 0; --dim) {
      if (shape[dim] == 1) continue;
      (has_dim(reduced, dim) ? space_.count : space_.outputs) *= shape[dim];
      if (has_dim(reduced, dim)) reduced_ |= DimMask{1} << found_;
      Axis& axis = dims_[found_];
      axis.size = shape[dim];
      for (int i = 0; i < operands_; ++i) axis.strides[i] = views_[i].layout.broadcast_stride(shape, dim);
      order_[found_] = found_;
      ++found_;
    }
  }

  /// An elementwise kernel follows its outputs' order, and a reduction its inputs'.
  int compare(int a, int b) const {
    for (int n = 0, i = first_to_order_; n < operands_; ++n, ++i) {
      if (i == operands_) i = 0;
      const std::int64_t stride_a = std::abs(dims_[a].strides[i]);
      const std::int64_t stride_b = std::abs(dims_[b].strides[i]);
      if (views_[i].is_counter || stride_a == 0 || stride_b == 0 || stride_a == stride_b) continue;
      return stride_a > stride_b ? 1 : -1;
    }
    return 0;
  }

  bool continues(const Axis& inner, const Axis& outer) const {
    for (int i = 0; i < operands_; ++i) {
      if (outer.strides[i] != inner.strides[i] * inner.size) return false;
    }
    return true;
  }

  /// Appends the reduced or the kept dimensions as axes.
  void merge(bool reduced) {
    const int first = space_.rank;
    for (int n = 0; n < found_; ++n) {
      if (has_dim(reduced_, order_[n]) != reduced) continue;
      const Axis& dim = dims_[order_[n]];
      if (space_.rank > first && continues(space_.axes[space_.rank - 1], dim)) {
        space_.axes[space_.rank - 1].size *= dim.size;
        continue;
      }
      Axis& axis = space_.axes[space_.rank++];
      axis.size = dim.size;
      for (int i = 0; i < operands_; ++i) axis.strides[i] = dim.strides[i];
    }
    if (space_.rank > first) return;
    Axis& unit = space_.axes[space_.rank++];
    unit.size = 1;
    for (int i = 0; i < operands_; ++i) unit.strides[i] = 0;
  }

  void order_and_merge() {
    sort_dims({order_, static_cast<std::size_t>(found_)}, [this](int a, int b) { return compare(a, b); });
    if (is_reduction_) merge(true);
    space_.reduced_rank = space_.rank;
    merge(false);
  }

  void name(ShapeClass shape_class, Form form) {
    space_.shape_class = shape_class;
    space_.variant = {.form = form};
  }

  /// Returns whether no operand is strided along the run.
  bool set_accesses() {
    const Axis& run = space_.run(space_.variant);
    bool is_flat = true;
    for (int i = 0; i < operands_; ++i) {
      if (run.strides[i] == 1) {
        space_.variant.set_access(i, Access::dense);
      } else if (run.strides[i] == 0) {
        space_.variant.set_access(i, Access::uniform);
      } else {
        is_flat = false;
      }
    }
    return is_flat;
  }

  bool is_narrow() const {
    if (space_.outputs * space_.count > max_narrow_count) return false;
    for (int i = 0; i < operands_; ++i) {
      std::int64_t reach = 0;
      for (int d = 0; d < space_.rank; ++d)
        reach += std::abs(space_.axes[d].strides[i]) * space_.axes[d].size;
      if (reach > INT32_MAX) return false;
    }
    return true;
  }

  bool is_transposed(int input, int axis) const {
    return !views_[input].is_counter && space_.variant.access(input) == Access::strided &&
           space_.axes[axis].strides[input] == 1;
  }

  /// Looks for an axis along which an input that is strided along the run is dense, and makes it the second.
  bool try_tiles() {
    if (space_.axes[0].size < min_tiled_size) return false;
    for (int axis = 1; axis < space_.rank; ++axis) {
      if (space_.axes[axis].size < min_tiled_size) continue;
      int transposed = 0;
      for (int i = 0; i < inputs_ && transposed < jit::max_transposed_inputs; ++i) {
        if (!is_transposed(i, axis)) continue;
        space_.variant.set_access(i, Access::transposed);
        ++transposed;
      }
      if (transposed == 0) continue;
      std::rotate(space_.axes + 1, space_.axes + axis, space_.axes + axis + 1);
      return true;
    }
    return false;
  }

  void name_map() {
    name(ShapeClass::contiguous, Form::contiguous);
    if (set_accesses() && space_.rank == 1) return;
    space_.shape_class = ShapeClass::strided;
    space_.variant.narrow = is_narrow();
    space_.variant.form = try_tiles() ? Form::tiled : Form::strided;
    if (space_.variant.form == Form::strided && space_.rank <= jit::max_fixed_rank)
      space_.variant.rank = space_.rank;
  }

  void name_reduction() {
    const bool has_short_rows =
        space_.count <= max_short_row && space_.axes[space_.reduced_rank].size > 4 * max_short_row;
    name(ShapeClass::strided, has_dim(reduced_, order_[0]) && !has_short_rows ? Form::rows : Form::columns);
    const bool is_one_run =
        space_.outputs == 1 ? space_.reduced_rank == 1 : space_.count == 1 && space_.kept_rank() == 1;
    if (set_accesses() && is_one_run) space_.shape_class = ShapeClass::contiguous;
    space_.variant.narrow = is_narrow();
  }

  std::span<const View> views_;
  int operands_;
  int inputs_;
  Space& space_;
  bool is_reduction_ = false;
  int first_to_order_ = 0;

  int found_ = 0;
  /// Which of `dims_` are reduced.
  DimMask reduced_ = 0;
  int order_[Dims::capacity];
  Axis dims_[Dims::capacity];
};

}  // namespace

void classify(const Dims& shape, std::span<const View> views, int inputs, std::optional<DimMask> reduced,
              Space& space) {
  Classifier(views, inputs, space).run(shape, reduced);
}

}  // namespace kiln::launch
