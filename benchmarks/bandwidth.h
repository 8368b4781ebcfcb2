#pragma once

// The fastest that some threads can read memory.

#include <cstdint>
#include <cstring>
#include <thread>
#include <vector>

namespace benchmark {

/// What a repetition reads from memory: several times a large last cache.
inline constexpr std::int64_t streamed_bytes = std::int64_t{256} << 20;

template <class Share>
void on_threads(int threads, const Share& share) {
  std::vector<std::jthread> helpers;
  for (int index = 1; index < threads; ++index) helpers.emplace_back(share, index);
  share(0);
}

/// Reads four runs side by side, which is quicker than one.
inline void read_all(const char* bytes, std::int64_t size) {
  constexpr int runs = 4;
  const std::int64_t run = size / runs / 64 * 64;
  std::uint64_t total = 0;
  for (std::int64_t line = 0; line < run; line += 64) {
    for (int i = 0; i < runs; ++i) {
      std::uint64_t word = 0;
      std::memcpy(&word, bytes + i * run + line, sizeof word);
      total += word;
    }
  }
  [[maybe_unused]] const volatile std::uint64_t kept = total;
}

/// Reads `streamed_bytes`.
inline void read_on_threads(const void* memory, int threads) {
  const std::int64_t share = streamed_bytes / threads;
  on_threads(threads, [&](int index) { read_all(static_cast<const char*>(memory) + index * share, share); });
}

}  // namespace benchmark
