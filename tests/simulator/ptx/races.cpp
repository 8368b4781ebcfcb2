#include "ptx/races.h"

#include <algorithm>

#include "ptx/warp.h"

namespace sim {
namespace {

/// A thread's code is one of these for its warp and one for its lane. Each has four bits set, so a union of
/// codes has a bit outside a thread's own exactly when another thread is in it.
constexpr std::array<uint8_t, warp_size> half_codes = [] {
  std::array<uint8_t, warp_size> codes{};
  size_t count = 0;
  for (unsigned bits = 0; count < codes.size(); ++bits) {
    if (std::popcount(bits) == 4) codes[count++] = static_cast<uint8_t>(bits);
  }
  return codes;
}();

constexpr uint64_t in_each_byte = 0x0001'0001'0001'0001;
constexpr uint64_t warp_halves = 0xFF00 * in_each_byte;
constexpr size_t most_waiting_reads = 4096;

constexpr bool conflict(Use a, Use b) { return a != b || a == Use::write; }

}  // namespace

std::optional<Race> RaceDetector::add(const SharedAccess& access) {
  if (access.use == Use::read && end_ == 0 && waiting_reads_.size() < most_waiting_reads) {
    waiting_reads_.push_back(access);
    return std::nullopt;
  }
  record_waiting_reads();
  return record(access);
}

void RaceDetector::pass_barrier() {
  waiting_reads_.clear();
  std::fill_n(words_.begin(), std::exchange(end_, 0), Word{});
}

void RaceDetector::pass_warp_barrier() {
  record_waiting_reads();
  // The records of other warps still differ in their warp's half.
  for (size_t index = 0; index < end_; ++index) {
    for (uint64_t& threads : words_[index]) threads &= warp_halves;
  }
}

void RaceDetector::record_waiting_reads() {
  for (const SharedAccess& read : waiting_reads_) record(read);
  waiting_reads_.clear();
}

std::optional<Race> RaceDetector::record(const SharedAccess& access) {
  std::optional<Race> race;
  const uint64_t first_bytes = access.bytes >= 4 ? ~uint64_t{0} : (uint64_t{1} << 16 * access.bytes) - 1;
  for_each_lane(access.lanes, [&](int lane) {
    const uint32_t offset = access.offsets[static_cast<size_t>(lane)];
    const uint64_t bytes = first_bytes << 16 * (offset % 4);
    const uint64_t own =
        (uint64_t{half_codes[access.warp]} << 8 | half_codes[static_cast<size_t>(lane)]) * in_each_byte;
    const size_t end = (offset + access.bytes + 3) / 4;
    end_ = std::max(end_, end);
    for (size_t index = offset / 4; index < end; ++index) {
      Word& word = words_[index];
      for (const Use earlier : {Use::read, Use::write, Use::atomic}) {
        const uint64_t others = word[static_cast<size_t>(earlier)] & bytes & ~own;
        if (others != 0 && conflict(earlier, access.use) && !race) race = {lane, earlier};
      }
      word[static_cast<size_t>(access.use)] |= own & bytes;
    }
  });
  return race;
}

}  // namespace sim
