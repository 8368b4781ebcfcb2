#include "launch/attention/work.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/promotion.h"
#include "launch/steps/attention_work.h"

namespace kiln::launch {
namespace {

using templates::AttentionSteps;
using templates::MaskKind;

constexpr OpName attention_name = "attention";

void build_attention(RecipeBuilder& builder, const void* family) {
  builder.recipe().family = static_cast<const char*>(family);
  builder.recipe().constants = {{"cuda_tile_size", plain_attention_tile},
                                {"cuda_span_columns", plain_attention_span(builder.promoted())}};
}

const Registration attention_registration{&attention_definition, &attention_backward_definition};

/// Zero where the tensor broadcasts. Its last dimension is the one that `last` counts from the batch's.
AttentionSteps steps_of(const Tensor& tensor, int last = 3) {
  if (!tensor.defined()) return {};
  const TensorImpl& self = impl(tensor);
  const auto step = [&](int axis) -> std::int64_t {
    const int dim = axis - last + self.rank() - 1;
    return dim < 0 || dim >= self.rank() || self.shape[dim] == 1 ? 0 : self.strides[dim];
  };
  return {step(0), step(1), step(2), step(3)};
}

MaskKind mask_kind_of(const Tensor& mask) {
  if (!mask.defined()) return MaskKind::none;
  if (mask.dtype() == bool_) return MaskKind::boolean;
  return mask.dtype() == float32 ? MaskKind::float32 : MaskKind::like_query;
}

Tensor mask_as_bytes(const Tensor& tensor) {
  if (tensor.dtype() == bool_) return tensor;
  const TensorImpl& self = impl(tensor);
  const auto size = static_cast<std::int64_t>(element_size(self.dtype));
  const std::int64_t span = span_of(attention_name, self.shape, self.strides);
  return alias(attention_name, tensor, span * size, 1, self.offset * size, bool_);
}

std::int64_t bit_if(const Tensor& result, std::int64_t bit) { return result.defined() ? bit : 0; }

void run_work(AttentionWork work) {
  if (work.device().is_cuda()) return run_attention_on_cuda(work);
  run_attention_on_cpu(work);
}

}  // namespace

constinit const Definition attention_definition{
    .name = attention_name, .build = build_attention, .data = "attention"};
constinit const Definition attention_backward_definition{
    .name = attention_name, .build = build_attention, .data = "attention_backward", .is_backward = true};

AttentionWork::AttentionWork(const Attention& attention, const AttentionResults& results)
    : attention_(attention),
      results_(results),
      dtype_(attention.query.dtype()),
      device_(attention.query.device()),
      mask_bytes_(attention.mask.defined() ? mask_as_bytes(attention.mask)
                                           : allocate(attention_name, 0, bool_, device_)) {
  const Dims& query = impl(attention.query).shape;
  const Dims& value = impl(attention.value).shape;
  const std::int64_t group = query[1] == 0 ? 1 : query[1] / value[1];
  const AttentionDropout& dropout = attention.dropout;
  if (!dropout.seed_word.defined()) no_word_ = allocate(attention_name, 0, int64, device_);

  templates::AttentionArguments& a = arguments;
  a.batch = query[0];
  a.key_heads = value[1];
  a.group = group;
  // Exact for rows below 2^31.
  a.group_shift = 31 + static_cast<std::int64_t>(std::bit_width(static_cast<std::uint64_t>(group - 1)));
  a.group_multiplier = divide_up(std::int64_t{1} << a.group_shift, group);
  a.rows = query[1] == 0 ? 0 : query[2] * group;
  a.keys = value[2];
  a.key_width = query[3];
  a.value_width = value[3];
  a.lead = std::clamp(attention.causal_lead.value_or(a.keys), -query[2], a.keys);
  a.mask_kind = mask_kind_of(attention.mask);
  a.drop_below = std::min<std::int64_t>(std::llround(std::ceil(dropout.probability * 0x1p32)), UINT32_MAX);
  a.seed = static_cast<std::int64_t>(dropout.seed);
  a.offset = static_cast<std::int64_t>(dropout.offset);
  a.gives = bit_if(results.statistics, templates::gives_statistics) |
            bit_if(results.logsumexp, templates::gives_logsumexp);
  a.splits = 1;
  a.query = steps_of(attention.query);
  a.key = steps_of(attention.key);
  a.value = steps_of(attention.value);
  a.mask = steps_of(attention.mask);
  a.output = steps_of(results.output);
  a.statistics = steps_of(results.statistics);
  a.logsumexp = steps_of(results.logsumexp, 2);
}

AttentionWork::AttentionWork(const Attention& attention, const AttentionResults& results,
                             const Tensor& grad_output, const AttentionGradients& gradients)
    : AttentionWork(attention, results) {
  grad_output_ = &grad_output;
  gradients_ = &gradients;
  arguments.gives = bit_if(gradients.query, templates::gives_query_gradient) |
                    bit_if(gradients.key, templates::gives_key_gradient) |
                    bit_if(gradients.value, templates::gives_value_gradient) |
                    bit_if(gradients.mask, templates::gives_mask_gradient);
  arguments.output_gradient = steps_of(grad_output);
  arguments.query_gradient = steps_of(gradients.query);
  arguments.key_gradient = steps_of(gradients.key);
  arguments.value_gradient = steps_of(gradients.value);
  arguments.mask_gradient = steps_of(gradients.mask);
}

std::int64_t AttentionWork::split_keys(std::int64_t tasks, std::int64_t wanted, std::int64_t tile) {
  // Joining takes a launch, which a few tiles do not repay.
  constexpr std::int64_t least_tiles = 5;
  const std::int64_t tiles = divide_up(std::min(arguments.keys, arguments.rows + arguments.lead), tile);
  if (tasks == 0 || tasks >= wanted || tiles < least_tiles) return 0;
  arguments.splits = std::min<std::int64_t>({divide_up(wanted, tasks), tiles, templates::most_key_splits});
  return heads() * arguments.rows * arguments.splits * (arguments.value_width + 2);
}

void AttentionWork::allocate_scratch(std::int64_t size) {
  scratch_ = allocate(attention_name, size, compute_dtype(dtype_), device_);
}

void AttentionWork::run(const Definition& definition, templates::AttentionPass pass,
                        const Geometry& geometry) {
  Call call(definition, device_);
  // A kernel does not touch the table of a result that is not wanted.
  const auto result = [&](const Tensor& tensor, const Tensor& stand_in) {
    tensor.defined() ? call.written_table(tensor) : call.table(stand_in);
  };
  const AttentionDropout& dropout = attention_.dropout;
  call.table(attention_.query).table(attention_.key).table(attention_.value).table(mask_bytes_);
  call.table(no_word_.defined() ? no_word_ : dropout.seed_word);
  call.table(no_word_.defined() ? no_word_ : dropout.offset_word);
  if (is_backward()) {
    call.table(results_.output).table(results_.statistics).written_table(scratch_);
    result(gradients_->mask, scratch_);
    call.table(*grad_output_);
    for (const Tensor* gradient : {&gradients_->query, &gradients_->key, &gradients_->value})
      result(*gradient, attention_.query);
  } else {
    call.written_table(results_.output);
    result(results_.statistics, scratch_);
    call.written_table(scratch_);
    result(results_.logsumexp, scratch_);
  }
  const DType number_dtype = compute_dtype(dtype_);
  // Empty products are zero, whatever the scale, and the usual one is then infinite.
  call.number(arguments.key_width == 0 ? 1 : attention_.scale, number_dtype);
  call.number(dropout.probability == 1 ? 0 : 1 / (1 - dropout.probability), number_dtype).promoted(dtype_);
  if (arguments.slots == 1) call.serial();
  arguments.pass = pass;
  call.run_template(geometry, arguments);
}

void attend(const Attention& attention, const AttentionResults& results) {
  if (AttendWork::defer(attention, results)) return;
  run_work(AttentionWork(attention, results));
}

void attend_backward(const Attention& attention, const AttentionResults& results, const Tensor& grad_output,
                     const AttentionGradients& gradients) {
  if (AttendWork::defer(attention, results, &grad_output, &gradients)) return;
  run_work(AttentionWork(attention, results, grad_output, gradients));
}

}  // namespace kiln::launch
