#pragma once

#include <atomic>
#include <mutex>

#include "kiln/generator.h"

namespace kiln {

/// What a `Generator` is a handle to.
struct RandomSequence {
  /// Unlike `Generator()`, it works during a capture.
  static Generator make(RngState state) { return Generator(new RandomSequence{.state = state}); }
  /// Gives the next `count` places to the caller, and returns the first.
  static RngState advance(const Generator& generator, std::uint64_t count);

  std::atomic<int> references{1};
  std::mutex mutex{};
  RngState state;
};

}  // namespace kiln
