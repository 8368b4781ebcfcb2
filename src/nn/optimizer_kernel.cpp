#include "nn/optimizer_kernel.h"

#include <bit>

#include "nn/chunks.h"
#include "ops/indexing/passes.h"
#include "templates/arguments/optimizer.h"

namespace kiln::optim {
namespace {

constexpr std::int64_t step_chunk_length = 4096;
constexpr std::size_t max_entries = templates::max_entries;
static_assert(max_entries <= jit::cuda_block_threads, "the first pass has one block");

/// The moments in `always` go by the definition's name, and any others by the first attribute.
struct StepKernel {
  Algorithm algorithm;
  MomentSet always;
};

void build_step(launch::RecipeBuilder& builder, const void* data) {
  const StepKernel& kernel = *static_cast<const StepKernel*>(data);
  const MomentSet moments = kernel.always | static_cast<MomentSet>(builder.attribute(0));
  if (moments >> templates::max_moments != 0) fail(builder.recipe().name, "there are no moments {}", moments);
  builder.recipe().family = "optimizer";
  builder.recipe().constants = {{"is_sgd", kernel.algorithm == Algorithm::sgd ? 1 : 0},
                                {"is_adamw", kernel.algorithm == Algorithm::adamw ? 1 : 0},
                                {"is_rmsprop", kernel.algorithm == Algorithm::rmsprop ? 1 : 0},
                                {"moment_set", moments},
                                {"moment_count", std::popcount(moments)},
                                {"tally_words", tally_words},
                                {"chunk_length", step_chunk_length}};
}

/// In the order of `Algorithm`, and then SGD with momentum.
constexpr StepKernel step_kernels[] = {{Algorithm::sgd, 0},
                                       {Algorithm::adam, 0b11},
                                       {Algorithm::adamw, 0b11},
                                       {Algorithm::rmsprop, 0b1},
                                       {Algorithm::sgd, 0b1}};
constexpr launch::Definition step_definitions[] = {{"sgd", "", build_step, &step_kernels[0]},
                                                   {"adam", "", build_step, &step_kernels[1]},
                                                   {"adamw", "", build_step, &step_kernels[2]},
                                                   {"rmsprop", "", build_step, &step_kernels[3]},
                                                   {"sgd", "momentum", build_step, &step_kernels[4]}};

const launch::Registration optimizer_registration{&step_definitions[0], &step_definitions[1],
                                                  &step_definitions[2], &step_definitions[3],
                                                  &step_definitions[4]};

/// The options, the flag that skips, and then for each parameter itself, its gradient, its tally and its
/// moments.
void launch_batch(int kernel, MomentSet moments, std::span<const Tensor> tensors) {
  const Tensor& options = tensors[0];
  const Tensor& skip = tensors[1];
  const Tensor& first = tensors[2];
  backend::Stream& stream = backend::current_stream(first.device());
  const int moment_count = std::popcount(moments);
  templates::OptimizerArguments<> arguments{};
  if (skip.defined()) arguments.skip = static_cast<const unsigned char*>(nn::address_for(stream, skip));
  nn::Chunks chunks(step_chunk_length);
  for (const Tensor* next = &first; next != tensors.data() + tensors.size();) {
    auto& entry = arguments.entries[arguments.entry_count++];
    entry.end = chunks.add(*next);
    entry.parameter = nn::address_for(stream, *next++);
    entry.gradient = nn::address_for(stream, *next++);
    entry.tally = nn::address_for(stream, *next++);
    for (int i = 0; i < moment_count; ++i) entry.moments[i] = nn::address_for(stream, *next++);
  }

  const auto run = [&](bool prepares, const launch::Geometry& geometry) {
    arguments.prepares = prepares;
    launch::Call(step_definitions[kernel], first.device())
        .table(options)
        .table(first)
        .promoted(first.dtype())
        .attribute(0, static_cast<std::int32_t>(moments & ~step_kernels[kernel].always))
        .run_template(geometry, arguments);
  };
  run(true, ops::geometry_for(arguments.entry_count, 0, arguments.entry_count));
  run(false, chunks.geometry(1 + moment_count));
}

}  // namespace

void launch_updates(Algorithm algorithm, MomentSet moments, const Tensor& options, const Tensor& skip,
                    std::span<const KernelOperands> updates) {
  const int kernel = algorithm == Algorithm::sgd && moments != 0 ? 4 : static_cast<int>(algorithm);
  for (std::size_t done = 0; done < updates.size(); done += max_entries) {
    std::vector<launch::Given> given{options, skip};
    for (const KernelOperands& update : updates.subspan(done, std::min(max_entries, updates.size() - done))) {
      given.insert(given.end(),
                   {launch::updated(update.parameter), update.gradient, launch::updated(*update.tally)});
      for (int i = 0; i < templates::max_moments; ++i) {
        if ((moments >> i & 1) != 0) given.push_back(launch::updated((*update.moments)[i]));
      }
    }
    nn::run_with_addresses(
        step_definitions[kernel].name, given,
        [kernel, moments](std::span<const Tensor> tensors) { launch_batch(kernel, moments, tensors); });
  }
}

}  // namespace kiln::optim
