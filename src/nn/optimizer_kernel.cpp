#include "nn/optimizer_kernel.h"

#include "ops/indexing/passes.h"
#include "templates/arguments/optimizer.h"

namespace kiln::optim {
namespace {

constexpr std::int64_t chunk_length = 4096;
constexpr std::size_t max_entries = templates::max_entries;
static_assert(max_entries <= jit::cuda_block_threads, "the first pass has one block");

template <Kernel kernel>
void build_step(launch::RecipeBuilder& builder) {
  builder.recipe().family = "optimizer";
  builder.recipe().constants = {{"is_adamw", kernel == Kernel::adamw ? 1 : 0},
                                {"moment_count", moment_count(kernel)},
                                {"tally_words", tally_words},
                                {"chunk_length", chunk_length}};
}

/// In the order of `Kernel`.
constexpr launch::Definition definitions[] = {
    launch::define<build_step<Kernel::sgd>>("sgd"),
    launch::define<build_step<Kernel::sgd_momentum>>("sgd", "momentum"),
    launch::define<build_step<Kernel::adamw>>("adamw")};

const launch::Registration optimizer_registration{&definitions[0], &definitions[1], &definitions[2]};

void* address_for(backend::Stream& stream, const Tensor& tensor) {
  const TensorImpl& self = impl(tensor);
  self.storage->mark_use(stream);
  return self.data();
}

void* address_to_write(backend::Stream& stream, const Tensor& tensor) {
  impl(tensor).storage->bump_version();
  return address_for(stream, tensor);
}

void launch_batch(Kernel kernel, const Tensor& options, std::span<const Update> updates) {
  const Tensor& first = updates.front().parameter;
  backend::Stream& stream = backend::current_stream(first.device());
  const auto count = static_cast<std::int64_t>(updates.size());
  templates::OptimizerArguments<> arguments{};
  std::int64_t chunks = 0;
  std::int64_t elements = 0;
  for (const Update& update : updates) {
    const std::int64_t length = update.parameter.numel();
    chunks += launch::divide_up(length, chunk_length);
    elements += length;
    auto& entry = arguments.entries[arguments.entry_count++];
    entry = {.parameter = address_for(stream, update.parameter),
             .gradient = address_for(stream, update.gradient),
             .moments = {},
             .tally = address_to_write(stream, *update.tally),
             .length = length,
             .chunks_end = chunks};
    for (int i = 0; i < moment_count(kernel); ++i)
      entry.moments[i] = address_to_write(stream, (*update.moments)[i]);
  }

  const auto run = [&](bool prepares, const launch::Geometry& geometry) {
    arguments.prepares = prepares;
    launch::Call call(definitions[static_cast<int>(kernel)], first.device());
    call.table(options).table(first).promoted(first.dtype()).run_template(geometry, arguments);
  };
  run(true, ops::geometry_for(count, 0, count));
  run(false,
      ops::geometry_for(chunks, elements * (1 + moment_count(kernel)), chunks * jit::cuda_block_threads));
}

}  // namespace

void launch_updates(Kernel kernel, const Tensor& options, std::span<const Update> updates) {
  for (std::size_t done = 0; done < updates.size(); done += max_entries)
    launch_batch(kernel, options, updates.subspan(done, std::min(max_entries, updates.size() - done)));
}

}  // namespace kiln::optim
