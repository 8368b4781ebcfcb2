#pragma once

#include <functional>

#include "core/errors.h"
#include "distributed/transport.h"

namespace kiln::distributed {

/// What the copies of a `ProcessGroup` share.
class GroupState {
 public:
  static GroupState& of(const ProcessGroup& group) { return *group.state_; }

  /// A world of one without NCCL, where every collective is a copy or nothing.
  bool is_alone() const { return !mpi && !nccl; }

  /// Every rank's text. Refuses a group that has failed or is busy.
  std::vector<std::string> exchange(OpName op, const std::string& text);
  /// Waits until all ranks have arrived, and throws on each of them unless all describe their call alike.
  /// Neither MPI nor NCCL checks that: they hang, or mix up the data.
  void agree(OpName op, const std::string& call);
  /// Runs a rank's own part of a collective call. If it throws on any rank, this throws on all.
  void share_failure(OpName op, const std::function<void()>& work);
  /// Rank 0's bytes, of any length.
  std::string broadcast_bytes(OpName op, std::string bytes);

  /// Refuses a tensor on another rank's GPU.
  void check_device(OpName op, Device tensors_device) const;
  /// For tensors on this device. The first call for a GPU joins NCCL, so it comes after `agree`.
  Transport& transport_for(OpName op, Device tensors_device);
  /// Runs work that uses a transport. An exception leaves the ranks out of step, so it ends the group's use.
  template <class Work>
  decltype(auto) communicate(OpName op, const Work& work) {
    try {
      return work();
    } catch (const std::exception& error) {
      give_up(op, error.what());
    }
  }
  [[noreturn]] void give_up(OpName op, const std::string& cause);

  int rank = 0;
  int size = 1;
  int local_rank = 0;
  Device device;
  double timeout = 0;
  std::unique_ptr<Transport> mpi;
  std::unique_ptr<Transport> nccl;

  /// Whether a wrapper's gradients are under way. Ranks send those at different points of their backward, so
  /// nothing else may come between them.
  bool is_busy = false;
  /// Numbers the wrappers, so that ranks notice when they are in different ones.
  int wrappers = 0;

 private:
  void check_usable(OpName op) const;

  std::string failure_;
};

}  // namespace kiln::distributed
