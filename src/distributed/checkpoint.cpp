#include "kiln/checkpoint.h"

#include <sys/mman.h>

#include <map>

#include "cache/file.h"
#include "distributed/group_state.h"
#include "kiln/creation.h"
#include "kiln/data_parallel.h"

namespace kiln::distributed {
namespace {

/// Among the extra tensors: int64 [ranks, 2], each rank's seed and offset.
constexpr std::string_view random_states_name = "kiln.distributed.rng.v1";

/// By the names of their tensors. The default generator's has no part's name after it.
std::map<std::string, const Generator*> generators_among(const nn::CheckpointParts& parts) {
  std::map<std::string, const Generator*> generators{{std::string(random_states_name), &default_generator()}};
  for (const nn::CheckpointPart& part : parts) {
    if (part.generator() != nullptr)
      generators.emplace(fmt::format("{}.{}", random_states_name, part.name()), part.generator());
  }
  return generators;
}

std::string described_call(OpName op, const nn::CheckpointParts& parts) {
  std::string names;
  for (const nn::CheckpointPart& part : parts) names += (names.empty() ? "" : ", ") + part.name();
  return fmt::format("{}({})", op, names);
}

Tensor gather_random_states(const ProcessGroup& group, RngState own) {
  const std::vector words{static_cast<std::int64_t>(own.seed), static_cast<std::int64_t>(own.offset)};
  return group.all_gather(tensor(words, {.device = Device()})).view({-1, 2});
}

/// A rank that the writers lacked gets a sequence of its own if they had, and the common one if not.
void restore_random_state(const Generator& generator, const Tensor& saved, std::size_t rank) {
  const std::vector<std::int64_t> words = saved.to_vector<std::int64_t>();
  const std::size_t ranks = words.size() / 2;
  if (ranks == 0) return;
  const std::size_t row = rank < ranks ? rank : 0;
  RngState state{static_cast<std::uint64_t>(words[2 * row]), static_cast<std::uint64_t>(words[2 * row + 1])};
  if (rank >= ranks && ranks > 1 && words[0] != words[2]) state.seed += rank * 0x9E3779B97F4A7C15;
  generator.set_state(state);
}

NamedTensors load_from_bytes(OpName op, std::string_view bytes, const nn::CheckpointParts& parts,
                             const nn::LoadCheckpointOptions& options) {
  const cache::File file(memfd_create("checkpoint", MFD_CLOEXEC));
  if (!file || !file.write_all(bytes))
    fail(op, "cannot hold rank 0's file in memory: {}", cache::last_error());
  return nn::load_checkpoint(fmt::format("/proc/self/fd/{}", file.get()), parts, options);
}

}  // namespace

void save_checkpoint(const ProcessGroup& group, const std::string& path, const nn::CheckpointParts& parts,
                     const NamedTensors& extra) {
  constexpr OpName op = "save_checkpoint";
  GroupState& state = GroupState::of(group);
  // A job that has failed or fallen out of step stops here, and leaves the last checkpoint alone.
  state.agree(op, described_call(op, parts));
  NamedTensors all = extra;
  for (const auto& [name, generator] : generators_among(parts))
    all.insert_or_assign(name, gather_random_states(group, generator->get_state()));
  state.share_failure(op, [&] {
    if (state.rank == 0) nn::save_checkpoint(path, parts, all);
  });
}

NamedTensors load_checkpoint(const ProcessGroup& group, const std::string& path,
                             const nn::CheckpointParts& parts, const nn::LoadCheckpointOptions& options) {
  constexpr OpName op = "load_checkpoint";
  GroupState& state = GroupState::of(group);
  state.agree(op, described_call(op, parts));
  NamedTensors loaded;
  std::string bytes;
  // Rank 0 goes first, so that a file that does not fit is refused under its own name, and changes no rank.
  state.share_failure(op, [&] {
    if (state.rank != 0) return;
    loaded = nn::load_checkpoint(path, parts, options);
    if (state.size == 1) return;
    std::optional<std::string> content = cache::read_file(path);
    if (!content) fail(op, "cannot read {}: {}", path, cache::last_error());
    bytes = std::move(*content);
  });
  bytes = state.broadcast_bytes(op, std::move(bytes));
  state.share_failure(op, [&] {
    if (state.rank != 0) loaded = load_from_bytes(op, bytes, parts, options);
  });

  for (const auto& [name, generator] : generators_among(parts)) {
    if (loaded.contains(name)) restore_random_state(*generator, loaded[name], state.rank);
  }
  NamedTensors extra;
  for (const auto& [name, value] : loaded) {
    if (!name.starts_with(random_states_name)) extra.insert_or_assign(name, value);
  }
  return extra;
}

void save_checkpoint(const ProcessGroup& group, const std::string& path, const nn::Module& model,
                     const optim::Optimizer& optimizer, const NamedTensors& extra) {
  save_checkpoint(group, path, {{"model", model}, {"optimizer", optimizer}}, extra);
}

NamedTensors load_checkpoint(const ProcessGroup& group, const std::string& path, nn::Module& model,
                             optim::Optimizer& optimizer) {
  return load_checkpoint(group, path, {{"model", model}, {"optimizer", optimizer}});
}

}  // namespace kiln::distributed
