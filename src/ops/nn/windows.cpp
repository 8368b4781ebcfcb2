#include "ops/nn/windows.h"

#include "launch/call.h"

namespace kiln::ops {
namespace {

using jit::Expr;
using launch::RecipeBuilder;

/// Takes a pixel, their number and their stride.
void build_pixel_list(RecipeBuilder& builder) {
  const Expr pixel = builder.value(0);
  builder.result(where((pixel >= 0) & (pixel < builder.value(1)), pixel * builder.value(2), -1));
}

/// Slots count the taps, or else the windows backwards from the last one that starts before the pixel.
void build_tap_list(RecipeBuilder& builder) {
  const Expr padded_pixel = builder.value(0);
  const Expr slot = builder.value(1);
  const Expr by_tap = builder.value(2);
  const Expr windows = builder.value(3);
  const Expr kernel = builder.value(4);
  const Expr stride = builder.value(5);
  const Expr dilation = builder.value(6);
  const Expr depth = where(by_tap, slot * dilation, padded_pixel % stride + slot * stride);
  const Expr tap = depth / dilation;
  const Expr window = (padded_pixel - depth) / stride;
  const Expr meets = window * stride + tap * dilation == padded_pixel;
  const Expr exists = (window >= 0) & (window < windows) & (tap < kernel);
  builder.result(where(meets & exists, window * builder.value(7) + tap * builder.value(8), -1));
}

/// Takes the source, an offset into it, and the lists.
template <bool is_summed>
void build_listed_copy(RecipeBuilder& builder) {
  Expr offset = builder.value(1);
  Expr exists = builder.value(2) >= 0;
  for (int list = 2; list < builder.argument_count(); ++list) {
    offset = offset + builder.value(list);
    if (list > 2) exists = exists & (builder.value(list) >= 0);
  }
  const Expr value = load(builder.table(0), offset, exists);
  builder.result(is_summed ? builder.sum({value})[0] : value);
}

constexpr launch::Definition pixel_list_definition = launch::define<build_pixel_list>("im2col", "list");
constexpr launch::Definition tap_list_definition = launch::define<build_tap_list>("col2im", "list");
constexpr launch::Definition listed_copy_definition = launch::define<build_listed_copy<false>>("im2col");
constexpr launch::Definition listed_sum_definition = launch::define<build_listed_copy<true>>("col2im");

const launch::Registration windows_registration{&pixel_list_definition, &tap_list_definition,
                                                &listed_copy_definition, &listed_sum_definition};

}  // namespace

bool WindowAxis::fit_windows(OpName op) {
  const std::int64_t room = checked_add(op, pixels, 2 * padding) - reach(op) - 1;
  windows = room < 0 ? 0 : room / stride + 1;
  return windows > 0;
}

Tensor list_pixels(OpName op, const WindowAxis& axis, std::int64_t pixel_stride, Device device) {
  const Dims shape{axis.kernel, axis.windows};
  const Dims steps{axis.dilation, axis.stride};
  Tensor list = allocate(op, shape, int64, device);
  launch::Call call(pixel_list_definition, device);
  call.counter({&shape, &steps}, -axis.padding).number(axis.pixels, int64).number(pixel_stride, int64);
  call.output(list).map(shape);
  return list;
}

Tensor list_taps(OpName op, const WindowAxis& axis, std::int64_t window_stride, std::int64_t tap_stride,
                 bool by_tap, Device device) {
  const std::int64_t overlapping = axis.reach(op) / axis.stride + 1;
  by_tap = by_tap || axis.kernel <= overlapping;
  const Dims shape{by_tap ? axis.kernel : overlapping, axis.pixels};
  const Dims along_pixels{0, 1};
  const Dims along_slots{1, 0};
  Tensor list = allocate(op, shape, int64, device);
  launch::Call call(tap_list_definition, device);
  call.counter({&shape, &along_pixels}, axis.padding).counter({&shape, &along_slots}).number(by_tap, bool_);
  for (const std::int64_t size :
       {axis.windows, axis.kernel, axis.stride, axis.dilation, window_stride, tap_stride})
    call.number(size, int64);
  call.output(list).map(shape);
  return list;
}

void ListedCopy::run(const Tensor& source, TensorList lists, const Tensor& target) const {
  launch::Call call(summed == 0 ? listed_copy_definition : listed_sum_definition, target.device());
  call.table(source).counter({&shape, &source_steps});
  for (const Tensor& list : lists) call.input(list);
  const Dims kept(std::span(shape.begin() + summed, shape.end()));
  call.output(target, {&kept, &target_steps});
  summed == 0 ? call.map(shape) : call.reduce(shape, all_dims(summed));
}

}  // namespace kiln::ops
