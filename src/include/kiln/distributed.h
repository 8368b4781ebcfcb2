#pragma once

// Processes that compute together. This header belongs to the library kiln-distributed.
//
//     const auto group = kiln::distributed::ProcessGroup::world();
//     kiln::set_default_device(group.device());
//     group.all_reduce(loss, kiln::distributed::ReduceOp::mean);

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

#include "kiln/tensor.h"

namespace kiln::distributed {

class GroupState;

/// `mean` needs a floating-point tensor. The sum of bools is their "or".
enum class ReduceOp : std::uint8_t { sum, mean, min, max };

struct GroupOptions {
  /// This rank's device. When left out: the CPU if that is the default device, else the GPU whose index is
  /// the local rank, or the only one that the process sees.
  std::optional<Device> device{};
  /// Seconds to wait for the other ranks. When left out: `KILN_DISTRIBUTED_TIMEOUT`, else 600.
  std::optional<double> timeout{};
};

/// The bytes of an `ncclUniqueId`.
using NcclId = std::array<std::byte, 128>;

/// One rank makes an id, and the host carries it to the others for `ProcessGroup::from_nccl`.
KILN_API NcclId make_nccl_id();

/// The ranks of a job. CPU tensors travel through MPI and CUDA tensors through NCCL.
///
/// Making a group and each collective are calls that all ranks make, in one order, with tensors of one shape
/// and dtype; anything else is an error on every rank. A collective follows the work on the current stream,
/// returns when it is done, and is not recorded for `backward`. After a timeout the group is of no further
/// use. Copies name the same group, which one thread may use at a time.
class KILN_API ProcessGroup {
 public:
  /// All the processes that mpirun or srun started. Without either, this process alone, which needs no MPI.
  static ProcessGroup world(const GroupOptions& options = {});
  /// The ranks of the host's `MPI_Comm`, of which kiln makes a duplicate. The host finalises MPI.
  template <class Communicator>
  static ProcessGroup from_mpi(Communicator communicator, const GroupOptions& options = {}) {
    // NOLINTNEXTLINE(bugprone-sizeof-expression): the handle is a pointer in one MPI and an int in another
    return from_mpi_handle(&communicator, sizeof(Communicator), options);
  }
  /// A group on NCCL alone. Unless a launcher gives a local rank, it is `rank` modulo the number of GPUs.
  static ProcessGroup from_nccl(int rank, int size, const NcclId& id, const GroupOptions& options = {});

  int rank() const;
  int size() const;
  /// Among the ranks on this machine.
  int local_rank() const;
  /// A collective takes tensors on this device or on the CPU.
  Device device() const;
  double timeout() const;
  void set_timeout(double seconds) const;

  /// In place; returns the tensor. All ranks get the same bits.
  Tensor all_reduce(const Tensor& tensor, ReduceOp op = ReduceOp::sum) const;
  Tensor broadcast(const Tensor& tensor, int src = 0) const;
  /// The ranks' tensors, stacked along a new first dimension.
  Tensor all_gather(const Tensor& tensor) const;
  /// Reduces, cuts the first dimension into `size()` equal parts, and returns this rank's.
  Tensor reduce_scatter(const Tensor& tensor, ReduceOp op = ReduceOp::sum) const;
  /// Returns when every rank has called it and finished the work on its current stream.
  void barrier() const;

 private:
  friend class GroupState;

  explicit ProcessGroup(std::shared_ptr<GroupState> state) : state_(std::move(state)) {}
  static ProcessGroup from_mpi_handle(const void* communicator, std::size_t bytes,
                                      const GroupOptions& options);

  std::shared_ptr<GroupState> state_;
};

}  // namespace kiln::distributed
