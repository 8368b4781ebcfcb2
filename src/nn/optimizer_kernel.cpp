#include "nn/optimizer_kernel.h"

#include "ops/indexing/passes.h"

namespace kiln::optim {
namespace {

constexpr std::int64_t chunk_length = 4096;
constexpr std::size_t entry_words = 7;
/// The context, the pass and the count of entries come first.
constexpr std::size_t max_entries = (launch::Arguments::capacity - 6) / entry_words;
static_assert(max_entries <= jit::cuda_block_threads, "the first pass has one block");

template <Kernel kernel>
void build_step(launch::RecipeBuilder& builder) {
  builder.recipe().family = "optimizer";
  builder.recipe().constants = {{"is_adamw", kernel == Kernel::adamw ? 1 : 0},
                                {"moment_count", moment_count(kernel)},
                                {"tally_words", tally_words},
                                {"chunk_length", chunk_length},
                                {"max_entries", max_entries}};
}

/// In the order of `Kernel`.
constexpr launch::Definition definitions[] = {
    launch::define<build_step<Kernel::sgd>>("sgd"),
    launch::define<build_step<Kernel::sgd_momentum>>("sgd", "momentum"),
    launch::define<build_step<Kernel::adamw>>("adamw")};

const launch::Registration optimizer_registration{&definitions[0], &definitions[1], &definitions[2]};

std::int64_t address_for(backend::Stream& stream, const Tensor& tensor) {
  const TensorImpl& self = impl(tensor);
  self.storage->mark_use(stream);
  return reinterpret_cast<std::intptr_t>(self.data());
}

std::int64_t address_to_write(backend::Stream& stream, const Tensor& tensor) {
  impl(tensor).storage->bump_version();
  return address_for(stream, tensor);
}

void launch_batch(Kernel kernel, const Tensor& options, std::span<const Update> updates) {
  const Tensor& first = updates.front().parameter;
  backend::Stream& stream = backend::current_stream(first.device());
  const auto count = static_cast<std::int64_t>(updates.size());
  // A GPU's driver reads the whole parameter, however few entries are in use.
  std::array<std::int64_t, 2 + max_entries * entry_words> words{0, count};
  std::int64_t* next = &words[2];
  std::int64_t chunks = 0;
  std::int64_t elements = 0;
  for (const Update& update : updates) {
    const std::int64_t length = update.parameter.numel();
    chunks += launch::divide_up(length, chunk_length);
    elements += length;
    *next++ = address_for(stream, update.parameter);
    *next++ = address_for(stream, update.gradient);
    for (int i = 0; i < 2; ++i)
      *next++ = i < moment_count(kernel) ? address_to_write(stream, (*update.moments)[i]) : 0;
    *next++ = address_to_write(stream, *update.tally);
    *next++ = length;
    *next++ = chunks;
  }

  const auto run = [&](bool prepares, const launch::Geometry& geometry) {
    words[0] = prepares ? 1 : 0;
    launch::Call call(definitions[static_cast<int>(kernel)], first.device());
    call.table(options).table(first).promoted(first.dtype()).run_template(geometry, words);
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
