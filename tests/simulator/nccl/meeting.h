#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string>

namespace sim::nccl {

inline constexpr int max_ranks = 16;
inline constexpr std::size_t tray_bytes = 64 << 10;

/// One rank's part of the shared memory, which starts as zeros.
struct Seat {
  std::atomic<bool> is_taken;
  int device;
  /// The times that the rank has come to `meet`.
  std::atomic<std::uint64_t> arrivals;
  /// The call that the rank is in, as text.
  char call[128];
  alignas(8) std::byte tray[tray_bytes];
};

/// The ranks of a communicator, which may be processes or threads, joined by shared memory.
class Meeting {
 public:
  /// Throws `std::runtime_error` if the memory cannot be had or the rank's seat is taken.
  Meeting(std::string name, int own_rank, int ranks, int device);
  ~Meeting();
  Meeting(const Meeting&) = delete;
  Meeting& operator=(const Meeting&) = delete;

  Seat& seat(int index) const { return seats_[index]; }
  bool have_all_joined() const;
  bool have_two_one_gpu() const;
  /// Waits for all ranks, for ever as NCCL's kernels do. False if this rank aborted.
  bool meet();

  const int rank;
  const int size;
  std::atomic<bool> is_aborted = false;

 private:
  std::string name_;
  Seat* seats_ = nullptr;
};

}  // namespace sim::nccl
