#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "ptx/program.h"

namespace sim {

enum class Use : uint8_t { read, write, atomic };

/// One instruction's accesses to shared memory, by the lanes of one warp.
struct SharedAccess {
  std::array<uint32_t, warp_size> offsets;
  uint32_t lanes;
  uint32_t warp;
  uint32_t bytes;
  Use use;
};

struct Race {
  int lane;
  /// What the other thread did.
  Use earlier;
};

/// Finds two threads that use a byte of shared memory with no barrier between them, unless both only read it
/// or both update it atomically. The answer does not depend on which of them ran first.
class RaceDetector {
 public:
  explicit RaceDetector(size_t shared_bytes = 0) : words_((shared_bytes + 3) / 4) {}

  std::optional<Race> add(const SharedAccess& access);
  void pass_barrier();
  /// Orders the lanes of the running warp.
  void pass_warp_barrier();

 private:
  /// For each use, and each of four bytes, 16 bits: the union of the codes of the threads that made it.
  using Word = std::array<uint64_t, 3>;

  std::optional<Race> record(const SharedAccess& access);
  void record_waiting_reads();

  std::vector<Word> words_;
  /// The words that have a record lie below this one.
  size_t end_ = 0;
  /// Reads before the first write after a barrier. Mostly no write follows, and they are never recorded.
  std::vector<SharedAccess> waiting_reads_;
};

}  // namespace sim
