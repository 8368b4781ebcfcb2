#pragma once

// The CPU's ways to convolve, and what their launchers share.

#include <algorithm>
#include <limits>

#include "launch/convolution.h"
#include "launch/convolution_template.h"

namespace kiln::launch {

/// One pass on its way to a template.
struct CpuConvolution {
  const backend::Convolution& sizes;
  ConvolutionTensors tensors;
  templates::ConvolutionArguments arguments;
  Tensor scratch{};

  /// Of one group.
  std::int64_t source_channels() const {
    return arguments.is_input_gradient != 0 ? arguments.out_channels : arguments.in_channels;
  }
  std::int64_t result_channels() const {
    return arguments.is_input_gradient != 0 ? arguments.in_channels : arguments.out_channels;
  }
  std::int64_t taps() const { return sizes.kernel[0] * sizes.kernel[1]; }
  bool is_native() const { return element_size(sizes.dtype) >= 4; }

  /// Memory for so many of the values in which the template sums.
  Tensor allocate_sums(std::int64_t count) const {
    const std::int64_t per_sum = std::max<std::int64_t>(4 / element_size(sizes.dtype), 1);
    return allocate("conv2d", count * per_sum, sizes.dtype, tensors.second.device());
  }

  void launch(const Definition& definition, templates::ConvolutionStep step, std::int64_t tasks,
              double cycles) {
    arguments.step = step;
    Call call(definition, tensors.second.device());
    call.table(tensors.first).table(tensors.second).written_table(tensors.result);
    call.table(tensors.bias.defined() ? tensors.bias : tensors.second);
    call.written_table(scratch.defined() ? scratch : tensors.result);
    call.run_template({.tasks = tasks, .cycles = cycles}, arguments);
  }

  /// For a launch that reads only the weight, and whose result is yet to be allocated.
  static CpuConvolution packing(const backend::Convolution& sizes, const Tensor& weight) {
    const ConvolutionTensors tensors{weight, weight, {}, {}};
    return {sizes, tensors, convolution_arguments(sizes, tensors)};
  }
};

template <void (*Build)(RecipeBuilder&)>
constexpr Definition define_cpu_convolution(std::string_view part) {
  Definition definition = define<Build>("conv2d", part);
  definition.only_on = jit::Platform::cpu;
  return definition;
}

/// Columns are cut at multiples of this, which is whole vectors on any processor.
inline constexpr std::int64_t convolution_column_unit = 16;

/// The largest of so many nearly equal parts.
inline double largest_part(std::int64_t size, std::int64_t parts, std::int64_t unit = 1) {
  return static_cast<double>(divide_up(divide_up(size, unit), parts) * unit);
}

/// Keeps the quickest of the ways to share out a pass that it is shown.
class BestSharing {
 public:
  explicit BestSharing(double cycles) : threads_(cpu_threads_for(cycles)) {}

  std::int64_t threads() const { return threads_; }

  /// Calls `consider(column parts, least other parts)` for each way worth trying.
  template <class Consider>
  void search(std::int64_t columns, const Consider& consider) const {
    const std::int64_t most = divide_up(columns, convolution_column_unit);
    for (std::int64_t wanted = threads_; wanted <= (threads_ == 1 ? 1 : 4 * threads_); wanted *= 2) {
      for (std::int64_t parts = 1; parts <= std::min(wanted, most); ++parts) {
        if (wanted % parts == 0 || parts == most) consider(parts, divide_up(wanted, parts));
      }
    }
  }

  /// `cycles` are those of the largest piece.
  void consider(const templates::Sharing& sharing, std::int64_t pieces, double cycles) {
    const auto rounds = static_cast<double>(divide_up(pieces, threads_));
    // With more pieces, the others can make up for a thread that is held up.
    const double total = cycles * (rounds + (threads_ > 1 ? 0.04 : 0));
    if (total >= cycles_) return;
    cycles_ = total;
    sharing_ = sharing;
    pieces_ = pieces;
  }

  templates::Sharing sharing() const { return sharing_; }

  /// Gives each task so many sums of scratch memory. Where those are many, there are fewer tasks.
  void finish(templates::Sharing& sharing, std::int64_t scratch_size) const {
    sharing.scratch_size = divide_up(scratch_size, 16) * 16;
    const std::int64_t each = threads_ == 1 ? 1 : (scratch_size > (256 << 10) ? 2 : 4);
    sharing.tasks = std::min(pieces_, each * threads_);
  }

 private:
  std::int64_t threads_;
  templates::Sharing sharing_;
  std::int64_t pieces_ = 1;
  double cycles_ = std::numeric_limits<double>::infinity();
};

/// A matrix product of windows and filters, which serves any convolution.
Tensor pack_blocked(const backend::Convolution& convolution, const Tensor& weight);
void run_blocked(CpuConvolution& pass, bool is_packed);
void run_blocked_weight(CpuConvolution& pass);

/// All groups at once, for groups too narrow to fill a vector.
bool suits_depthwise(const backend::Convolution& convolution);
Tensor pack_depthwise(const ConvolutionKernels& kernels, const backend::Convolution& convolution,
                      const Tensor& weight);
void run_depthwise(const ConvolutionKernels& kernels, CpuConvolution& pass);
void run_depthwise_weight(const ConvolutionKernels& kernels, CpuConvolution& pass);

/// `WeightForm::panels` where the transform does not apply or does not pay. It pays sooner if the transformed
/// weight is kept.
WeightForm winograd_form(const backend::Convolution& convolution, bool is_kept);
Tensor pack_winograd(const backend::Convolution& convolution, const Tensor& weight, WeightForm form);
void run_winograd(CpuConvolution& pass, WeightForm form);
void run_winograd_weight(CpuConvolution& pass);

}  // namespace kiln::launch
