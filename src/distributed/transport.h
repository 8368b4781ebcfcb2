#pragma once

// What moves tensors between ranks: MPI for the CPU and NCCL for a GPU.

#include <chrono>
#include <memory>
#include <string>
#include <vector>

#include "kiln/distributed.h"

namespace kiln::distributed {

/// Compares seconds as doubles, so that an infinite timeout is never reached.
class Deadline {
 public:
  explicit Deadline(double seconds) : seconds_(seconds) {}

  double elapsed() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }
  bool has_passed() const { return elapsed() > seconds_; }

 private:
  using Clock = std::chrono::steady_clock;

  double seconds_;
  Clock::time_point start_ = Clock::now();
};

/// "timed out after 5 s waiting for WHAT", and what to do about it.
std::string timeout_message(double seconds, const std::string& what);

/// The longest text that `exchange` carries.
inline constexpr std::size_t max_text = 255;
/// What a rank sends, where it can, in place of its next text when it gives up its group.
inline constexpr std::string_view farewell = "\x04";

/// Tensors are dense, on `device()`, and of a dtype that `reduced_as` leaves alone where they are reduced.
/// All ranks start the same transfers in the same order. After an exception, only `abandon` is called.
class Transport {
 public:
  Transport() = default;
  Transport(const Transport&) = delete;
  Transport& operator=(const Transport&) = delete;
  virtual ~Transport() = default;

  virtual Device device() const = 0;
  virtual DType reduced_as(DType dtype) const = 0;
  virtual void set_timeout(double seconds) = 0;

  /// Every rank's text, in rank order. It blocks, and no transfer is under way.
  virtual std::vector<std::string> exchange(const std::string& text) = 0;

  // These follow the work on the current stream, and keep the tensors until `finish`.
  virtual void start_all_reduce(TensorList tensors, ReduceOp op) = 0;
  virtual void start_broadcast(TensorList tensors, int source) = 0;
  virtual void start_all_gather(const Tensor& input, const Tensor& output) = 0;
  virtual void start_reduce_scatter(const Tensor& input, const Tensor& output, ReduceOp op) = 0;

  /// Does what can be done without waiting for another rank.
  virtual void advance() {}
  /// Waits for all that was started.
  virtual void finish() = 0;
  /// Stops using the other ranks, which may be stuck, without waiting for them.
  virtual void abandon() noexcept = 0;
};

struct MpiMember {
  std::unique_ptr<Transport> transport;
  int rank = 0;
  int size = 1;
};

/// Initialises MPI unless the host has.
MpiMember join_mpi_world(double timeout);
MpiMember join_mpi_communicator(const void* communicator, std::size_t bytes, double timeout);

/// Throws, saying what to install, unless NCCL can be used.
void open_nccl();
NcclId new_nccl_id();
std::unique_ptr<Transport> join_nccl(int rank, int size, const NcclId& id, Device device, double timeout);

inline std::size_t bytes_of(const Tensor& tensor) {
  return static_cast<std::size_t>(tensor.numel()) * tensor.element_size();
}

}  // namespace kiln::distributed
