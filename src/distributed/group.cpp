// The ways to make a group.

#include <unistd.h>

#include <algorithm>

#include "distributed/group_state.h"
#include "distributed/launcher.h"

namespace kiln::distributed {
namespace {

/// Puts the operation before the message of a part that does not know it.
template <class Work>
auto in_name_of(OpName op, const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    fail(op, "{}", error.what());
  }
}

double checked_timeout(OpName op, double seconds) {
  if (!(seconds > 0)) fail(op, "the timeout must be a positive number of seconds, got {}", seconds);
  return seconds;
}

std::shared_ptr<GroupState> new_state(OpName op, const GroupOptions& options) {
  auto state = std::make_shared<GroupState>();
  state->timeout = options.timeout ? checked_timeout(op, *options.timeout) : default_timeout();
  return state;
}

Device gpu_of(OpName op, int local_rank) {
  const int gpus = cuda_device_count();
  // Slurm's --gpus-per-task shows each task only its own.
  if (gpus == 1) return {DeviceType::cuda};
  if (local_rank >= gpus) {
    fail(op,
         "local rank {} needs a GPU of its own, but there are {}; start fewer ranks, or set KILN_DEVICE=cpu",
         local_rank, gpus);
  }
  return {DeviceType::cuda, local_rank};
}

std::string host_name() {
  char name[max_text + 1] = {};
  gethostname(name, max_text);
  return name;
}

void settle_in(OpName op, GroupState& state, MpiMember member, const GroupOptions& options) {
  state.rank = member.rank;
  state.size = member.size;
  if (member.size > 1) state.mpi = std::move(member.transport);
  const std::vector<std::string> hosts = state.exchange(op, host_name());
  state.share_failure(op, [&] {
    const auto neighbours = std::count(hosts.begin(), hosts.begin() + state.rank, hosts[state.rank]);
    // The launcher also counts the ranks outside this communicator, which have GPUs too.
    state.local_rank = launcher_local_rank().value_or(static_cast<int>(neighbours));
    state.device = options.device ? *options.device : default_device();
    if (!options.device && state.device.is_cuda()) state.device = gpu_of(op, state.local_rank);
  });
}

}  // namespace

NcclId make_nccl_id() { return in_name_of("make_nccl_id", new_nccl_id); }

ProcessGroup ProcessGroup::world(const GroupOptions& options) {
  constexpr OpName op = "ProcessGroup::world";
  std::shared_ptr<GroupState> state = new_state(op, options);
  const Launcher launcher = find_launcher();
  if (!launcher.needs_mpi) {
    state->device = options.device ? *options.device : default_device();
    return ProcessGroup(std::move(state));
  }
  MpiMember member = in_name_of(op, [&] { return join_mpi_world(state->timeout); });
  if (member.size != launcher.size.value_or(member.size)) {
    fail(
        op,
        "the launcher started {} ranks but MPI joined {}; use the mpirun of the MPI that kiln was built with",
        *launcher.size, member.size);
  }
  settle_in(op, *state, std::move(member), options);
  return ProcessGroup(std::move(state));
}

ProcessGroup ProcessGroup::from_mpi_handle(const void* communicator, std::size_t bytes,
                                           const GroupOptions& options) {
  constexpr OpName op = "ProcessGroup::from_mpi";
  std::shared_ptr<GroupState> state = new_state(op, options);
  MpiMember member =
      in_name_of(op, [&] { return join_mpi_communicator(communicator, bytes, state->timeout); });
  settle_in(op, *state, std::move(member), options);
  return ProcessGroup(std::move(state));
}

ProcessGroup ProcessGroup::from_nccl(int rank, int size, const NcclId& id, const GroupOptions& options) {
  constexpr OpName op = "ProcessGroup::from_nccl";
  if (rank < 0 || rank >= size)
    fail(op, "the rank must be from 0 to size - 1, got rank {} of {}", rank, size);
  if (options.device && options.device->is_cpu()) fail(op, "the device must be a GPU, got cpu");
  if (cuda_device_count() == 0) fail(op, "NCCL needs a GPU: {}", cuda_unavailable_reason());
  std::shared_ptr<GroupState> state = new_state(op, options);
  state->rank = rank;
  state->size = size;
  state->local_rank = launcher_local_rank().value_or(rank % cuda_device_count());
  state->device = options.device ? *options.device : gpu_of(op, state->local_rank);
  state->nccl =
      state->communicate(op, [&] { return join_nccl(rank, size, id, state->device, state->timeout); });
  return ProcessGroup(std::move(state));
}

int ProcessGroup::rank() const { return state_->rank; }
int ProcessGroup::size() const { return state_->size; }
int ProcessGroup::local_rank() const { return state_->local_rank; }
Device ProcessGroup::device() const { return state_->device; }
double ProcessGroup::timeout() const { return state_->timeout; }

void ProcessGroup::set_timeout(double seconds) const {
  state_->timeout = checked_timeout("set_timeout", seconds);
  if (state_->mpi) state_->mpi->set_timeout(seconds);
  if (state_->nccl) state_->nccl->set_timeout(seconds);
}

}  // namespace kiln::distributed
