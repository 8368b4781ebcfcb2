#include "ops/fusion/extent.h"

namespace kiln::ops::fusion {

Extent::Extent(const Graph& graph, const Meeting& meeting, const ClosingDims& closing)
    : meeting_(meeting), keepdim_(closing.keepdim) {
  if (!graph.reduces()) return;
  const Dims& shape = meeting.shape();
  const DimMask mask =
      closing.dims.empty() ? all_dims(shape.size()) : dim_mask(fuse_op, closing.dims, shape.size());
  reduction_.emplace(shape, mask, keepdim_);
  if (graph.finds_extremes()) reduction_->require_elements(fuse_op);
  for (int d = 0; d < shape.size(); ++d) {
    kept_shape_.push_back(has_dim(mask, d) ? 1 : shape[d]);
    if (keepdim_ || !has_dim(mask, d)) reduced_shape_.push_back(kept_shape_[d]);
  }
}

Layout Extent::kept_layout(const Tensor& tensor) {
  // The call keeps their addresses.
  kept_strides_.reserve(jit::max_operands);
  Dims& strides = kept_strides_.emplace_back();
  const DimMask dropped = keepdim_ || !reduction_ ? 0 : reduction_->mask();
  for (int d = 0, own = 0; d < kept_shape_.size(); ++d)
    strides.push_back(has_dim(dropped, d) ? 0
                                          : impl(tensor).layout().broadcast_stride(reduced_shape_, own++));
  return {&kept_shape_, &strides};
}

std::vector<Tensor> Extent::run(launch::Call& call, std::span<const DType> dtypes, const Place* place) {
  const Device device = meeting_.device();
  std::vector<Tensor> results = place == nullptr
                                    ? std::vector<Tensor>(dtypes.size())
                                    : (*place)({result_shape(), dtypes, device, reduction_.has_value()});
  if (reduction_) {
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (results[i].defined()) {
        call.output(results[i], kept_layout(results[i]));
      } else {
        results[i] = reduction_->add_output(call, dtypes[i], device);
      }
    }
    reduction_->run(call);
    return results;
  }
  const Dims strides = meeting_.result_strides();
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (!results[i].defined()) results[i] = allocate_strided(meeting_.shape(), strides, dtypes[i], device);
    call.output(results[i]);
  }
  call.map(meeting_.shape());
  return results;
}

void add_arguments(launch::Call& call, List<Operand> arguments, const std::optional<Reduction>& reduction) {
  for (const Operand& argument : arguments) call.operand(argument, argument.number().dtype());
  if (reduction) call.number(reduction->count(), float64);
}

}  // namespace kiln::ops::fusion
