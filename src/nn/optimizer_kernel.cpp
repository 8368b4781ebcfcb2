#include "nn/optimizer_kernel.h"

#include "launch/steps/recording.h"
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

/// The options, and then for each parameter itself, its gradient, its tally and its moments.
void launch_batch(Kernel kernel, std::span<const Tensor> tensors) {
  const Tensor& options = tensors[0];
  const Tensor& first = tensors[1];
  backend::Stream& stream = backend::current_stream(first.device());
  const Tensor* next = &first;
  const auto take_address = [&]() -> void* {
    const TensorImpl& self = impl(*next++);
    self.storage->mark_use(stream);
    return self.data();
  };
  templates::OptimizerArguments<> arguments{};
  std::int64_t chunks = 0;
  std::int64_t elements = 0;
  while (next != tensors.data() + tensors.size()) {
    auto& entry = arguments.entries[arguments.entry_count++];
    entry.length = next->numel();
    entry.chunks_end = chunks += launch::divide_up(entry.length, chunk_length);
    elements += entry.length;
    entry.parameter = take_address();
    entry.gradient = take_address();
    entry.tally = take_address();
    for (int i = 0; i < moment_count(kernel); ++i) entry.moments[i] = take_address();
  }
  const std::int64_t count = arguments.entry_count;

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
  for (std::size_t done = 0; done < updates.size(); done += max_entries) {
    std::vector<launch::Given> given{options};
    const auto add_state = [&](const Tensor& state) {
      impl(state).storage->bump_version();
      given.push_back(launch::updated(state));
    };
    for (const Update& update : updates.subspan(done, std::min(max_entries, updates.size() - done))) {
      given.insert(given.end(), {launch::updated(update.parameter), update.gradient});
      add_state(*update.tally);
      for (int i = 0; i < moment_count(kernel); ++i) add_state((*update.moments)[i]);
    }
    const auto run = [kernel](std::span<const Tensor> tensors) { launch_batch(kernel, tensors); };
    if (launch::defer(definitions[static_cast<int>(kernel)].name, given, run)) continue;
    std::vector<Tensor> tensors;
    tensors.reserve(given.size());
    for (const launch::Given& each : given) tensors.push_back(*each.tensor);
    run(tensors);
  }
}

}  // namespace kiln::optim
