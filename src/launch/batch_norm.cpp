#include "launch/batch_norm.h"

#include <bit>

#include "launch/steps/image_work.h"
#include "templates/arguments/batch_norm.h"

namespace kiln::launch {
namespace {

/// The most channels of a CPU task. Their constants and sums then fit the first cache.
constexpr std::int64_t cpu_strip = 1024;
constexpr std::int64_t block_threads = jit::cuda_block_threads;
/// Every block of the second launch reads all the splits' totals.
constexpr std::int64_t max_cuda_splits = 128;

constexpr std::int64_t cuda_pack(DType dtype) { return dtype == float64 ? 2 : 4; }

/// The input as [outer, channels, inner], and how that is cut into tasks.
struct Split {
  std::int64_t outer = 0;
  std::int64_t channels = 0;
  std::int64_t inner = 1;
  std::int64_t strip = 1;
  std::int64_t splits = 1;
  bool packs = false;

  std::int64_t positions() const { return outer * inner; }
  std::int64_t strips() const { return divide_up(channels, strip); }
  double cycles() const { return static_cast<double>(positions() * channels); }
};

void split_for_cpu(Split& split) {
  const std::int64_t threads = cpu_threads_for(split.cycles());
  if (split.inner != 1) {
    // A task that has a whole channel finds it in the cache for the second phase.
    if (split.channels < 8 * threads && split.channels % threads != 0) split.splits = threads;
    return;
  }
  // Threads share out the rows, which keeps each one's memory in one piece, unless there are so few that the
  // work for each channel would outweigh them.
  const bool by_rows = split.outer >= 128 * threads || split.channels < 64 * threads;
  split.splits = by_rows ? threads : 1;
  split.strip = std::min(cpu_strip, by_rows ? cpu_strip : divide_up(split.channels, 16 * threads) * 16);
}

std::int64_t power_of_two_from(std::int64_t count) {
  return static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(count)));
}

void split_for_cuda(Split& split, const NormOperands& operands, bool gathers) {
  const TensorImpl& input = impl(operands.input);
  const std::int64_t pack = cuda_pack(input.dtype);
  split.packs = (split.inner == 1 ? split.channels : split.inner) % pack == 0;
  for (const Tensor* tensor :
       {&operands.input, &operands.output, &operands.other, &operands.grad, &operands.masked}) {
    const auto address = reinterpret_cast<std::uintptr_t>(tensor->defined() ? impl(*tensor).data() : nullptr);
    split.packs = split.packs && address % (pack * element_size(input.dtype)) == 0;
  }
  const std::int64_t width = split.packs ? pack : 1;
  const auto steps_with = [&](std::int64_t strip) {
    return divide_up(split.positions() * strip, block_threads * width);
  };
  // About as long as a second launch would take.
  constexpr std::int64_t steps_of_one_launch = 16;
  if (split.inner == 1) {
    // A strip is a cache line wide; more where rows are too few for the block, and as little as a sector
    // where that lets a block do a whole strip.
    const std::int64_t line = 128 / element_size(input.dtype);
    split.strip = std::clamp(block_threads * width / power_of_two_from(split.outer), line, block_threads);
    for (std::int64_t narrower = split.strip; gathers && narrower >= line / 4; narrower /= 2) {
      if (steps_with(narrower) <= steps_of_one_launch && steps_with(split.strip) > 4) split.strip = narrower;
    }
    split.strip = std::min(split.strip, power_of_two_from(split.channels));
  }
  const std::int64_t steps = steps_with(split.strip);
  if (gathers && steps <= steps_of_one_launch) return;
  // As many as the kernel's registers let run at once.
  const std::int64_t blocks = 2 * std::int64_t{backend::device_info(input.device).multiprocessors};
  split.splits = std::clamp<std::int64_t>(std::min(divide_up(steps, 4), blocks / split.strips()), 1,
                                          gathers ? max_cuda_splits : blocks);
}

Split make_plan(const NormOperands& operands, bool gathers) {
  const TensorImpl& input = impl(operands.input);
  Split split{.channels = input.shape[1]};
  if (input.numel == 0) return split;
  split.inner = split.channels == 1 ? input.numel : input.strides[1];
  split.outer = input.numel / (split.channels * split.inner);
  input.device.is_cuda() ? split_for_cuda(split, operands, gathers) : split_for_cpu(split);
  return split;
}

std::int64_t stride_of(const Tensor& parameter) {
  return parameter.defined() ? impl(parameter).strides[0] : -1;
}

}  // namespace

void build_batch_norm(RecipeBuilder& builder, bool is_backward) {
  builder.recipe().family = "batch_norm";
  builder.recipe().constants = {{"is_backward", is_backward},
                                {"has_relu", builder.attribute(0)},
                                {"has_residual", builder.attribute(1)},
                                {"cpu_strip", cpu_strip},
                                {"cuda_pack", cuda_pack(builder.dtype(0))}};
}

void run_batch_norm(const Definition& definition, const NormOperands& operands) {
  if (BatchNormWork::defer(definition, operands)) return;
  const TensorImpl& input = impl(operands.input);
  const bool is_backward = definition.is_backward;
  const bool gathers = is_backward || operands.training;
  const Split split = make_plan(operands, gathers);
  const bool has_two_launches = gathers && split.splits > 1;
  // Room for four doubles, in the dtype of the table that stands in for it otherwise.
  const Tensor partials = has_two_launches ? allocate(definition.name, {split.splits, split.channels, 8},
                                                      operands.saved.dtype(), input.device)
                                           : operands.saved;

  Call call(definition, input.device);
  for (const Tensor* table :
       {&operands.input, &operands.output, &operands.saved, &partials, &operands.other, &operands.weight,
        &operands.bias, is_backward ? &operands.grad : &operands.running_mean,
        is_backward ? &operands.masked : &operands.running_var, &operands.batches})
    call.table(table->defined() ? *table : operands.input);
  call.number(operands.eps, float64).number(operands.momentum.value_or(0), float64).promoted(input.dtype);
  call.attribute(0, operands.relu ? 1 : 0).attribute(1, operands.other.defined() ? 1 : 0);

  const Geometry geometry{.tasks = split.strips() * split.splits,
                          .cycles = split.cycles(),
                          .grid = grid_of(split.strips(), split.splits)};
  const auto launch = [&](bool gathering, bool finishing) {
    const templates::BatchNormArguments arguments{
        .outer = split.outer,
        .channels = split.channels,
        .inner = split.inner,
        .strip = split.strip,
        .splits = split.splits,
        .packs = split.packs,
        .gathers = gathering,
        .finishes = finishing,
        .training = operands.training,
        .writes_output = operands.output.defined(),
        .raises_batches = operands.batches.defined() && operands.momentum,
        .has_momentum = operands.momentum.has_value(),
        .weight_stride = stride_of(operands.weight),
        .bias_stride = stride_of(operands.bias),
        .running_mean_stride = stride_of(operands.running_mean),
        .running_var_stride = stride_of(operands.running_var)};
    call.run_template(geometry, arguments);
  };
  if (has_two_launches) launch(true, false);
  launch(gathers && !has_two_launches, true);
}

}  // namespace kiln::launch
