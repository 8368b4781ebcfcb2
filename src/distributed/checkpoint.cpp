#include "kiln/checkpoint.h"

#include <sys/mman.h>

#include "cache/file.h"
#include "distributed/group_state.h"
#include "kiln/creation.h"
#include "kiln/data_parallel.h"

namespace kiln::distributed {
namespace {

/// Among the extra tensors: int64 [ranks, 2], each rank's seed and offset.
constexpr const char* random_states_name = "kiln.distributed.rng.v1";

std::vector<std::int64_t> gather_random_states(const ProcessGroup& group) {
  const RngState own = get_rng_state();
  const std::vector words{static_cast<std::int64_t>(own.seed), static_cast<std::int64_t>(own.offset)};
  return group.all_gather(tensor(words, {.device = Device()})).to_vector<std::int64_t>();
}

/// A rank that the writers lacked gets a sequence of its own if they had, and the common one if not.
void restore_random_state(const Tensor& saved, std::size_t rank) {
  const std::vector<std::int64_t> words = saved.to_vector<std::int64_t>();
  const std::size_t ranks = words.size() / 2;
  if (ranks == 0) return;
  const std::size_t row = rank < ranks ? rank : 0;
  RngState state{static_cast<std::uint64_t>(words[2 * row]), static_cast<std::uint64_t>(words[2 * row + 1])};
  if (rank >= ranks && ranks > 1 && words[0] != words[2]) state.seed += rank * 0x9E3779B97F4A7C15;
  set_rng_state(state);
}

NamedTensors load_from_bytes(OpName op, std::string_view bytes, nn::Module& model,
                             optim::Optimizer& optimizer) {
  const cache::File file(memfd_create("checkpoint", MFD_CLOEXEC));
  if (!file || !file.write_all(bytes))
    fail(op, "cannot hold rank 0's file in memory: {}", cache::last_error());
  return nn::load_checkpoint(fmt::format("/proc/self/fd/{}", file.get()), model, optimizer);
}

}  // namespace

void save_checkpoint(const ProcessGroup& group, const std::string& path, const nn::Module& model,
                     const optim::Optimizer& optimizer, const NamedTensors& extra) {
  constexpr OpName op = "save_checkpoint";
  GroupState& state = GroupState::of(group);
  // A job that has failed or fallen out of step stops here, and leaves the last checkpoint alone.
  state.agree(op, "save_checkpoint()");
  const std::vector<std::int64_t> random_states = gather_random_states(group);
  state.share_failure(op, [&] {
    if (state.rank != 0) return;
    NamedTensors all = extra;
    all.insert_or_assign(random_states_name, tensor(random_states, {.device = Device()}).view({-1, 2}));
    nn::save_checkpoint(path, model, optimizer, all);
  });
}

NamedTensors load_checkpoint(const ProcessGroup& group, const std::string& path, nn::Module& model,
                             optim::Optimizer& optimizer) {
  constexpr OpName op = "load_checkpoint";
  GroupState& state = GroupState::of(group);
  state.agree(op, "load_checkpoint()");
  NamedTensors loaded;
  std::string bytes;
  // Rank 0 goes first, so that a file that does not fit is refused under its own name, and changes no rank.
  state.share_failure(op, [&] {
    if (state.rank != 0) return;
    loaded = nn::load_checkpoint(path, model, optimizer);
    if (state.size == 1) return;
    std::optional<std::string> content = cache::read_file(path);
    if (!content) fail(op, "cannot read {}: {}", path, cache::last_error());
    bytes = std::move(*content);
  });
  bytes = state.broadcast_bytes(op, std::move(bytes));
  state.share_failure(op, [&] {
    if (state.rank != 0) loaded = load_from_bytes(op, bytes, model, optimizer);
  });

  NamedTensors extra;
  for (const auto& [name, value] : loaded) {
    if (name == random_states_name) {
      restore_random_state(value, state.rank);
    } else {
      extra.insert_or_assign(name, value);
    }
  }
  return extra;
}

}  // namespace kiln::distributed
