#include "launch/pooling.h"

#include <cmath>

#include "core/promotion.h"
#include "launch/steps/image_work.h"

namespace kiln::launch {
namespace {

/// Channels that share the search for a window where they are not a vector.
constexpr std::int64_t shared_planes = 4;

/// Where the search for a maximum starts.
Scalar lowest_of(DType dtype) {
  if (is_floating_point(dtype)) return -HUGE_VAL;
  return dtype == uint8 ? 0 : INT64_MIN >> (64 - 8 * element_size(dtype));
}

}  // namespace

void build_pooling(RecipeBuilder& builder, PoolKind kind, bool is_backward) {
  builder.recipe().family = "pooling";
  builder.recipe().constants = {{"is_maximum", kind.is_maximum},
                                {"is_adaptive", kind.is_adaptive},
                                {"has_depth", kind.has_depth},
                                {"is_backward", is_backward},
                                {"shared_planes", shared_planes}};
}

void run_pooling(const Definition& definition, const Pooling& pooling, const PoolOperands& operands) {
  if (PoolingWork::defer(definition, pooling, operands)) return;
  const TensorImpl& target = impl(operands.target);
  Call call(definition, target.device);
  for (const Tensor* table : {&operands.source, &operands.target, &operands.winners, &operands.indices})
    call.table(table->defined() ? *table : operands.source);
  call.number(lowest_of(target.dtype), compute_dtype(target.dtype)).promoted(target.dtype);

  const int channel_dim = target.rank() - pooling.rank - 1;
  const std::int64_t batch = channel_dim == 1 ? target.shape[0] : 1;
  const std::int64_t images = pooling.is_channels_last ? batch : 1;
  const std::int64_t channels = target.shape[channel_dim] * (pooling.is_channels_last ? 1 : batch);
  const std::int64_t rows = target.numel == 0 ? 0 : target.numel / (channels * target.shape.back());
  const std::int64_t groups = divide_up(channels, shared_planes);
  const std::int64_t blocks =
      divide_up(rows * groups * target.shape[target.rank() - 1], jit::cuda_block_threads);
  const templates::PoolingArguments<> arguments{.images = images,
                                                .channels = channels,
                                                .is_channels_last = pooling.is_channels_last,
                                                .deep = pooling.axes[0],
                                                .down = pooling.axes[1],
                                                .across = pooling.axes[2],
                                                .counts_padding = pooling.counts_padding,
                                                .divisor = pooling.divisor,
                                                .writes_winners = operands.winners.defined(),
                                                .writes_indices = operands.indices.defined()};
  call.run_template({.tasks = rows * (pooling.is_channels_last ? 1 : groups),
                     .cycles = 2 * static_cast<double>(target.numel + operands.source.numel()),
                     .grid = grid_of(blocks)},
                    arguments);
}

}  // namespace kiln::launch
