#pragma once

// How the threads of one launch divide its tasks without waiting for each other.

#include <atomic>
#include <cstdint>

namespace kiln::backend::cpu {

/// Tasks [begin, end).
struct Chunk {
  std::int64_t begin = 0;
  std::int64_t end = 0;
};

/// Cuts tasks into consecutive pieces, a few for each thread.
class Pieces {
 public:
  /// Enough to even out the threads' ends, and few enough that a share takes only five claims.
  static constexpr int per_share = 16;

  Pieces(std::int64_t tasks, int shares)
      : tasks_(tasks), shares_(shares), grain_bits_(tasks / shares >= 256 * per_share ? 6 : 0) {
    const std::int64_t grains = ((tasks - 1) >> grain_bits_) + 1;
    count_ = static_cast<int>(grains < shares * per_share ? grains : shares * per_share);
    grains_each_ = grains / count_;
    grains_over_ = static_cast<int>(grains % count_);
  }

  int first_of(int share) const { return (count_ * share + shares_ - 1) / shares_; }
  std::int64_t start_of(int piece) const {
    return piece == count_ ? tasks_ : (grains_each_ * piece + grains_over_ * piece / count_) << grain_bits_;
  }

 private:
  std::int64_t tasks_;
  int shares_;
  /// Many tasks are probably elements. Cuts at multiples of 64 keep their vectors and cache lines whole.
  int grain_bits_;
  int count_;
  std::int64_t grains_each_;
  int grains_over_;
};

/// The pieces of one thread's range that nobody has claimed. The owner claims from the front and others from
/// the back, so on an idle machine a thread meets the same data in launch after launch.
class Share {
 public:
  void assign(int first, int end) { left_.store(pack(first, end), std::memory_order_relaxed); }

  /// Takes half of what is left, so that a slow thread never holds much more than it leaves to the others.
  bool claim(bool is_owner, const Pieces& pieces, Chunk& chunk) {
    std::uint32_t left = left_.load(std::memory_order_relaxed);
    for (;;) {
      const int first = static_cast<int>(left >> 16);
      const int end = static_cast<int>(left & 0xffff);
      if (first == end) return false;
      const int count = end - first == 1 ? 1 : (end - first) / 2;
      const std::uint32_t rest = is_owner ? pack(first + count, end) : pack(first, end - count);
      if (!left_.compare_exchange_weak(left, rest, std::memory_order_relaxed)) continue;
      const int from = is_owner ? first : end - count;
      chunk = {pieces.start_of(from), pieces.start_of(from + count)};
      return true;
    }
  }

 private:
  static std::uint32_t pack(int first, int end) { return static_cast<std::uint32_t>(first << 16 | end); }

  std::atomic<std::uint32_t> left_;
};

}  // namespace kiln::backend::cpu
