// unfold and fold, each of which is the other's derivative.

#include "kiln/convolution.h"
#include "ops/nn/checks.h"
#include "ops/nn/windows.h"

namespace kiln {
namespace {

/// The windows of an image, and the two ways between images and columns. A tensor may lack its batch.
struct Columns {
  OpName op;
  ops::WindowAxis down;
  ops::WindowAxis across;

  std::int64_t taps() const { return down.kernel * across.kernel; }
  std::int64_t windows() const { return checked_multiply(op, down.windows, across.windows); }

  Tensor from_images(const Tensor& images) const {
    const TensorImpl& self = impl(images);
    const int at = self.rank() - 3;
    Dims shape{checked_multiply(op, self.shape[at], taps()), windows()};
    if (at == 1) shape.insert(0, self.shape[0]);
    Tensor result = allocate(op, shape, self.dtype, self.device);
    const Tensor rows = list_pixels(op, down, self.strides[at + 1], self.device);
    const Tensor columns = list_pixels(op, across, self.strides[at + 2], self.device);
    const Dims sizes{at == 1 ? self.shape[0] : 1,
                     self.shape[at],
                     down.kernel,
                     across.kernel,
                     down.windows,
                     across.windows};
    const ops::ListedCopy copy{
        sizes, {self.strides[0], self.strides[at], 0, 0, 0, 0}, contiguous_strides(sizes)};
    copy.run(images, {rows.view({down.kernel, 1, down.windows, 1}), columns.unsqueeze(1)}, result);
    return result;
  }

  Tensor to_images(const Tensor& input) const {
    const TensorImpl& self = impl(input);
    const int at = self.rank() - 2;
    const Dims sizes{at == 1 ? self.shape[0] : 1, self.shape[at] / taps(), down.pixels, across.pixels};
    Tensor result = allocate(op, std::span(sizes.begin() + 1 - at, sizes.end()), self.dtype, self.device);
    const std::int64_t per_tap = self.strides[at];
    const std::int64_t per_window = self.strides[at + 1];
    const Tensor rows =
        list_taps(op, down, across.windows * per_window, across.kernel * per_tap, false, self.device);
    const Tensor columns = list_taps(op, across, per_window, per_tap, false, self.device);
    const ops::ListedCopy copy{{rows.size(0), columns.size(0), sizes[0], sizes[1], sizes[2], sizes[3]},
                               {0, 0, self.strides[0], taps() * per_tap, 0, 0},
                               contiguous_strides(sizes),
                               2};
    copy.run(input,
             {rows.view({rows.size(0), 1, 1, 1, down.pixels, 1}),
              columns.view({columns.size(0), 1, 1, 1, across.pixels})},
             result);
    return result;
  }
};

Columns columns_of(OpName op, const Dims& image, const Dims& kernel_size, const UnfoldOptions& options) {
  const Dims kernel = ops::for_each_axis(op, "kernel_size", kernel_size, 2, 1);
  const Dims stride = ops::for_each_axis(op, "stride", options.stride, 2, 1);
  const Dims padding = ops::for_each_axis(op, "padding", options.padding, 2, 0);
  const Dims dilation = ops::for_each_axis(op, "dilation", options.dilation, 2, 1);
  const auto axis_of = [&](int d) {
    ops::WindowAxis axis{image[d], 0, kernel[d], stride[d], padding[d], dilation[d]};
    if (!axis.fit_windows(op)) {
      fail(op, "a window of kernel_size {} and dilation {} does not fit an image of size {} with padding {}",
           kernel, dilation, image, padding);
    }
    return axis;
  };
  return {op, axis_of(0), axis_of(1)};
}

bool lacks_only_samples(const TensorImpl& input, int sample_rank) {
  return (input.rank() == sample_rank || input.rank() == sample_rank + 1) &&
         std::count(input.shape.end() - sample_rank, input.shape.end(), 0) == 0;
}

}  // namespace

Tensor nn::functional::unfold(const Tensor& input, const Dims& kernel_size, const UnfoldOptions& options) {
  constexpr OpName op = "unfold";
  const TensorImpl& self = impl(input, op);
  if (!lacks_only_samples(self, 3))
    fail(op, "expected images of shape [N, C, H, W] or [C, H, W], of which only N may be 0, got {}",
         self.shape);
  const Columns columns = columns_of(op, std::span(self.shape.end() - 2, 2), kernel_size, options);
  Tensor result = columns.from_images(input);
  if (ops::tracks(input)) {
    ops::record(op, {input}, {result}, {}, [columns](const ops::Backward& backward) -> ops::Gradients {
      return {columns.to_images(backward.grad())};
    });
  }
  return result;
}

Tensor nn::functional::fold(const Tensor& input, const Dims& output_size, const Dims& kernel_size,
                            const FoldOptions& options) {
  constexpr OpName op = "fold";
  const TensorImpl& self = impl(input, op);
  const Columns columns =
      columns_of(op, ops::for_each_axis(op, "output_size", output_size, 2, 0), kernel_size, options);
  if (!lacks_only_samples(self, 2) || input.size(-2) % columns.taps() != 0 ||
      input.size(-1) != columns.windows()) {
    fail(op,
         "expected columns of shape [N, C * {0}, {1}] or [C * {0}, {1}] for kernel_size {2} and output_size "
         "{3}, got {4}",
         columns.taps(), columns.windows(), kernel_size, output_size, self.shape);
  }
  Tensor result = columns.to_images(input);
  if (ops::tracks(input)) {
    ops::record(op, {input}, {result}, {}, [columns](const ops::Backward& backward) -> ops::Gradients {
      return {columns.from_images(backward.grad())};
    });
  }
  return result;
}

}  // namespace kiln
