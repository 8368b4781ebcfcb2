#include "distributed/group_state.h"

#include <algorithm>
#include <cstring>

#include "kiln/creation.h"
#include "kiln/graph.h"

namespace kiln::distributed {

std::string timeout_message(double seconds, const std::string& what) {
  return fmt::format(
      "timed out after {} s waiting for {}; a rank has died, has stalled or makes fewer calls. If it is only "
      "slow, raise KILN_DISTRIBUTED_TIMEOUT",
      seconds, what);
}

void GroupState::check_usable(OpName op) const {
  if (!failure_.empty()) fail(op, "the group is of no use after an earlier error: {}", failure_);
  if (is_busy) {
    fail(op,
         "the group is averaging the gradients of a backward that has not ended, or that an exception ended; "
         "a collective inside backward needs a group of its own");
  }
  if (is_capturing()) fail(op, "a collective cannot be captured in a graph; call it between replays");
}

void GroupState::give_up(OpName op, const std::string& cause) {
  if (failure_.empty()) failure_ = cause;
  // MPI's transport tells the other ranks as it goes, so that they need not wait for their own timeouts.
  if (mpi) mpi->abandon();
  if (nccl) nccl->abandon();
  fail(op, "on rank {} of {}, {}", rank, size, cause);
}

std::vector<std::string> GroupState::exchange(OpName op, const std::string& text) {
  check_usable(op);
  if (is_alone()) return {text};
  std::vector<std::string> texts =
      communicate(op, [&] { return (mpi ? mpi : nccl)->exchange(text.substr(0, max_text)); });
  if (const auto gone = std::find(texts.begin(), texts.end(), farewell); gone != texts.end()) {
    give_up(op,
            fmt::format("rank {} has left the group; it failed, or made fewer calls, as with fewer batches",
                        gone - texts.begin()));
  }
  return texts;
}

void GroupState::agree(OpName op, const std::string& call) {
  const std::vector<std::string> calls = exchange(op, call);
  for (std::size_t other = 1; other < calls.size(); ++other) {
    if (calls[other] == calls[0]) continue;
    fail(op,
         "the ranks are in different calls: rank 0 in {}, rank {} in {}. All must make the same calls in one "
         "order, and run the same number of batches",
         calls[0], other, calls[other]);
  }
}

void GroupState::share_failure(OpName op, const std::function<void()>& work) {
  std::string cause;
  std::exception_ptr own;
  try {
    work();
  } catch (const std::exception& error) {
    std::string_view message = error.what();
    if (message.starts_with(std::string(op) + ": ")) message.remove_prefix(op.size() + 2);
    cause = fmt::format("rank {} failed: {}", rank, message);
    own = std::current_exception();
  }
  const std::vector<std::string> causes = exchange(op, cause);
  if (own) std::rethrow_exception(own);
  for (const std::string& other : causes) {
    if (!other.empty()) fail(op, "{}", other);
  }
}

std::string GroupState::broadcast_bytes(OpName op, std::string bytes) {
  bytes.resize(std::stoull(exchange(op, std::to_string(bytes.size())).front()));
  if (is_alone() || bytes.empty()) return bytes;
  Transport& transport = transport_for(op, Device());
  communicate(op, [&] {
    // The transport may keep its tensor after a failure, so that cannot be a view of the string.
    const Tensor moving = tensor(bytes.data(), bytes.size(), uint8, {.device = transport.device()});
    transport.start_broadcast({moving}, 0);
    transport.finish();
    std::memcpy(bytes.data(), moving.cpu().data_ptr(), bytes.size());
  });
  return bytes;
}

void GroupState::check_device(OpName op, Device tensors_device) const {
  if (is_alone() || tensors_device.is_cpu() || tensors_device == device) return;
  fail(
      op,
      "the tensor is on {} but the device of rank {} is {}; call set_default_device(group.device()), or give "
      "the group its device",
      tensors_device, rank, device);
}

Transport& GroupState::transport_for(OpName op, Device tensors_device) {
  if (tensors_device.is_cpu() && mpi) return *mpi;
  if (!nccl) {
    NcclId id{};
    // Every rank opens the library here, so that one which lacks it is named.
    share_failure(op, [&] {
      open_nccl();
      if (rank == 0) id = new_nccl_id();
    });
    const std::string shared = broadcast_bytes(op, {reinterpret_cast<const char*>(id.data()), id.size()});
    std::memcpy(id.data(), shared.data(), id.size());
    nccl = communicate(op, [&] { return join_nccl(rank, size, id, device, timeout); });
  }
  return *nccl;
}

}  // namespace kiln::distributed
