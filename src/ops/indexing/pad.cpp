// Borders: of a constant, or of the tensor's own elements.

#include <algorithm>

#include "core/element.h"
#include "core/promotion.h"
#include "kiln/creation.h"
#include "kiln/indexing.h"
#include "launch/call.h"
#include "ops/autocast/autocast.h"
#include "ops/tensor/copies.h"
#include "ops/views/views.h"

namespace kiln {
namespace {

using jit::Expr;
using launch::RecipeBuilder;

constexpr OpName pad_op = "pad";

/// Kernels always take this many, so that one serves every rank.
constexpr int max_padded_dims = 3;
// The arguments: a counter for the other dimensions; a counter, the last position and the stride of each
// padded one; and the table.
constexpr int table_argument = 1 + 3 * max_padded_dims;

/// From here on, copying saves more than the borders' own launches cost.
constexpr std::int64_t min_split_elements = 1 << 14;

enum class Mode : std::uint8_t { reflect, replicate, circular };

Expr position_inside(Mode mode, const Expr& position, const Expr& last) {
  if (mode == Mode::reflect) return last - abs(last - abs(position));
  if (mode == Mode::replicate) return minimum(maximum(position, 0), last);
  return where(position < 0, position + last + 1, where(position > last, position - last - 1, position));
}

template <Mode mode>
Expr source_offset(const RecipeBuilder& builder) {
  Expr offset = builder.value(0);
  for (int first = 1; first < table_argument; first += 3) {
    const Expr inside = position_inside(mode, builder.value(first), builder.value(first + 1));
    offset = offset + inside * builder.value(first + 2);
  }
  return offset;
}

template <Mode mode>
void build_forward(RecipeBuilder& builder) {
  builder.result(load(builder.table(table_argument), source_offset<mode>(builder)));
}

template <Mode mode>
void build_backward(RecipeBuilder& builder) {
  builder.effect(accumulate(builder.table(table_argument), source_offset<mode>(builder),
                            builder.value(table_argument + 1), jit::constant(1, jit::Type::b8)));
}

struct PadKernels {
  launch::Definition forward;
  launch::Definition backward;
};

constexpr PadKernels reflect{launch::define<build_forward<Mode::reflect>>(pad_op, "reflect"),
                             launch::define<build_backward<Mode::reflect>>(pad_op, "reflect.backward")};
constexpr PadKernels replicate{launch::define<build_forward<Mode::replicate>>(pad_op, "replicate"),
                               launch::define<build_backward<Mode::replicate>>(pad_op, "replicate.backward")};
constexpr PadKernels circular{launch::define<build_forward<Mode::circular>>(pad_op, "circular"),
                              launch::define<build_backward<Mode::circular>>(pad_op, "circular.backward")};

const launch::Registration pad_registration{&reflect.forward,    &reflect.backward, &replicate.forward,
                                            &replicate.backward, &circular.forward, &circular.backward};

/// The amounts for one dimension.
struct Border {
  int dim;
  std::int64_t before;
  std::int64_t after;
};

std::vector<Border> borders_of(const Dims& amounts, const Dims& shape) {
  if (amounts.size() % 2 != 0 || amounts.size() > 2 * shape.size())
    fail(pad_op, "expected two amounts for each of the last dimensions of shape {}, got {}", shape, amounts);
  std::vector<Border> borders;
  for (int i = 0; i < amounts.size(); i += 2)
    borders.push_back({shape.size() - 1 - i / 2, amounts[i], amounts[i + 1]});
  return borders;
}

[[noreturn]] void refuse_crop(const Border& border, const Dims& shape) {
  fail(pad_op, "amounts {} and {} crop more than dimension {} of shape {} has", border.before, border.after,
       border.dim, shape);
}

/// Channels-last stays so.
Tensor allocate_padded(const Tensor& input, const std::vector<Border>& borders) {
  Dims shape = input.shape();
  for (const Border& border : borders) {
    shape[border.dim] =
        checked_add(pad_op, checked_add(pad_op, shape[border.dim], border.before), border.after);
    if (shape[border.dim] < 0) refuse_crop(border, input.shape());
  }
  checked_numel(pad_op, shape);
  const MemoryFormat format =
      resembles_channels_last(input.shape(), input.stride()) ? channels_last : contiguous_format;
  return allocate_strided(shape, format_strides(pad_op, shape, format), input.dtype(), input.device());
}

/// Whether the negative amounts together take no more than there is.
bool can_crop(const Border& border, std::int64_t size) {
  const std::int64_t front = std::min<std::int64_t>(border.before, 0);
  return front >= -size && border.after >= -(size + front);
}

/// The view that the negative amounts leave.
Tensor cropped(Tensor input, const std::vector<Border>& borders) {
  const Dims shape = input.shape();
  for (const Border& border : borders) {
    if (!can_crop(border, shape[border.dim])) refuse_crop(border, shape);
    const std::int64_t front = -std::min<std::int64_t>(border.before, 0);
    const std::int64_t back = -std::min<std::int64_t>(border.after, 0);
    if (front + back != 0) input = input.narrow(border.dim, front, input.size(border.dim) - front - back);
  }
  return input;
}

/// Copies `kept` into the middle of `result`, and fills the rest. Returns the middle's first position.
Dims surround(const Tensor& result, const Tensor& kept, const std::vector<Border>& borders, Scalar value) {
  Tensor inside = result;
  Dims corner = Dims::filled(impl(result).rank(), 0);
  for (const Border& border : borders) {
    const std::int64_t start = std::max<std::int64_t>(border.before, 0);
    const std::int64_t end = start + kept.size(border.dim);
    ops::fill_into(ops::part_of(pad_op, inside, border.dim, 0, start), value);
    ops::fill_into(ops::part_of(pad_op, inside, border.dim, end, result.size(border.dim) - end), value);
    corner[border.dim] = start;
    inside = ops::part_of(pad_op, inside, border.dim, start, end - start);
  }
  ops::copy_into(inside, kept);
  return corner;
}

Tensor pad_with_constant(const Tensor& input, const std::vector<Border>& borders, Scalar value) {
  check_fits(pad_op, value, input.dtype());
  const Tensor kept = cropped(input, borders);
  Tensor result = allocate_padded(input, borders);
  const Dims corner = surround(result, kept, borders, value);
  if (!ops::tracks(kept)) return result;
  ops::record(pad_op, {kept}, {result}, {},
              [corner, shape = kept.shape()](const ops::Backward& backward) -> ops::Gradients {
                Tensor grad = backward.grad();
                for (int d = 0; d < shape.size(); ++d) grad = grad.narrow(d, corner[d], shape[d]);
                return {grad};
              });
  return result;
}

/// Where each element of the padded shape comes from.
class Sources {
 public:
  Sources(const Tensor& tensor, const std::vector<Border>& borders)
      : tensor_(tensor), borders_(borders), unpadded_(tensor.stride()) {
    for (Dims& unit : units_) unit = Dims::filled(unpadded_.size(), 0);
    for (std::size_t i = 0; i < borders.size(); ++i) {
      unpadded_[borders[i].dim] = 0;
      units_[i][borders[i].dim] = 1;
    }
  }

  launch::Call& give_to(launch::Call& call, const Dims& padded) const {
    call.counter({&padded, &unpadded_});
    for (std::size_t i = 0; i < max_padded_dims; ++i) {
      const bool is_used = i < borders_.size();
      call.counter({&padded, &units_[i]}, is_used ? checked_multiply(pad_op, borders_[i].before, -1) : 0);
      call.number(is_used ? tensor_.size(borders_[i].dim) - 1 : 0, int64);
      call.number(is_used ? tensor_.stride(borders_[i].dim) : 0, int64);
    }
    return call.table(tensor_);
  }

 private:
  const Tensor& tensor_;
  const std::vector<Border>& borders_;
  Dims unpadded_;
  Dims units_[max_padded_dims];
};

void check_repeatable(const PadKernels& kernels, const Dims& shape, const std::vector<Border>& borders) {
  const std::string_view mode = kernels.forward.part;
  const int padded = static_cast<int>(borders.size());
  const int others = shape.size() - padded;
  if (padded < 1 || padded > max_padded_dims || others < 1 || others > 2) {
    fail(
        pad_op,
        "mode '{}' pads the last 1 to 3 dimensions and needs 1 or 2 before them, got {} amounts for shape {}",
        mode, 2 * padded, shape);
  }
  if (&kernels != &circular && std::find(shape.begin() + others - 1, shape.end(), 0) != shape.end())
    fail(pad_op, "with mode '{}' only the batch can be empty, got shape {}", mode, shape);
  for (const Border& border : borders) {
    if (&kernels == &reflect && std::max(border.before, border.after) >= shape[border.dim]) {
      fail(pad_op, "a reflection must be shorter than dimension {} of shape {}, got amounts {} and {}",
           border.dim, shape, border.before, border.after);
    }
    if (&kernels == &circular && std::max(border.before, border.after) > shape[border.dim]) {
      fail(pad_op,
           "circular padding can wrap only once around dimension {} of shape {}, got amounts {} and {}",
           border.dim, shape, border.before, border.after);
    }
  }
}

/// Fills the middle, and then each border with a plain copy from what is filled already. No amount is
/// negative.
void pad_by_copies(const PadKernels& kernels, const Tensor& result, const Tensor& input,
                   const std::vector<Border>& borders) {
  Dims filled = input.shape();
  std::int64_t corner = 0;
  for (const Border& border : borders) corner += border.before * result.stride(border.dim);
  launch::Call(ops::copy_definition, result.device())
      .input(input)
      .output(result, {&filled, &result.stride()}, corner)
      .map(filled);
  for (const Border& border : borders) {
    const std::int64_t size = input.size(border.dim);
    const std::int64_t stride = result.stride(border.dim);
    Dims source_strides = result.stride();
    source_strides[border.dim] *= &kernels == &circular ? 1 : (&kernels == &reflect ? -1 : 0);
    for (const auto& [first, count] : {std::pair{-border.before, border.before}, {size, border.after}}) {
      if (count == 0) continue;
      const std::int64_t edge = first < 0 ? 0 : size - 1;
      const std::int64_t wrapped = first < 0 ? first + size : 0;
      const std::int64_t source =
          &kernels == &circular ? wrapped : (&kernels == &reflect ? 2 * edge - first : edge);
      filled[border.dim] = count;
      launch::Call(ops::copy_definition, result.device())
          .input(result, {&filled, &source_strides}, corner + source * stride)
          .output(result, {&filled, &result.stride()}, corner + first * stride)
          .map(filled);
    }
    filled[border.dim] = result.size(border.dim);
    corner -= border.before * stride;
  }
}

Tensor pad_with_elements(const PadKernels& kernels, const Tensor& input, const std::vector<Border>& borders) {
  check_repeatable(kernels, input.shape(), borders);
  Tensor result = allocate_padded(input, borders);
  const Sources sources(input, borders);
  launch::Call call(kernels.forward, input.device());
  sources.give_to(call, result.shape()).output(result);
  const auto crops = [](const Border& border) { return border.before < 0 || border.after < 0; };
  if (result.numel() >= min_split_elements && input.numel() != 0 &&
      std::none_of(borders.begin(), borders.end(), crops)) {
    call.note();
    pad_by_copies(kernels, result, input, borders);
  } else {
    call.map(result.shape());
  }
  if (!ops::tracks(input)) return result;
  ops::record(pad_op, {input}, {result}, {},
              [&kernels, borders, shape = input.shape()](const ops::Backward& backward) -> ops::Gradients {
                const Tensor& grad = backward.grad();
                const Tensor sums =
                    zeros(shape, {.dtype = compute_dtype(grad.dtype()), .device = grad.device()});
                const Sources targets(sums, borders);
                launch::Call spread(kernels.backward, grad.device());
                targets.give_to(spread, grad.shape()).input(grad).serial_in_slices().map(grad.shape());
                return {sums};
              });
  return result;
}

/// Unlike the other modes, this repeats what is left after cropping.
Tensor pad_circularly(const Tensor& input, std::vector<Border> borders) {
  const Tensor kept = cropped(input, borders);
  for (Border& border : borders) {
    border.before = std::max<std::int64_t>(border.before, 0);
    border.after = std::max<std::int64_t>(border.after, 0);
  }
  return pad_with_elements(circular, kept, borders);
}

}  // namespace

Tensor nn::functional::pad(const Tensor& input, const Dims& pad, std::string_view mode,
                           std::optional<Scalar> value) {
  const std::vector<Border> borders = borders_of(pad, impl(input, pad_op).shape);
  if (mode == "constant") return pad_with_constant(input, borders, value.value_or(0));
  if (mode != "reflect" && mode != "replicate" && mode != "circular")
    fail(pad_op, "the mode must be 'constant', 'reflect', 'replicate' or 'circular', got '{}'", mode);
  if (value && value->to<double>() != 0) fail(pad_op, "mode '{}' takes no value, got {}", mode, *value);
  if (mode == "circular") return pad_circularly(input, borders);
  // PyTorch's list for the CPU lacks the reflection of three axes.
  const ops::Autocast cast(mode == "reflect" && pad.size() > 4 ? OpName() : "pad", input);
  return pad_with_elements(mode == "reflect" ? reflect : replicate, cast(input), borders);
}

}  // namespace kiln
