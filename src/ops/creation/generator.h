#pragma once

#include <atomic>
#include <mutex>

#include "kiln/generator.h"

namespace kiln {

/// What a `Generator` is a handle to.
struct RandomSequence {
  static RandomSequence& of(const Generator& generator) { return *generator.sequence_; }
  /// Gives the next `count` places to the caller, and returns the first.
  static RngState advance(const Generator& generator, std::uint64_t count);

  std::atomic<int> references{1};
  std::mutex mutex;
  RngState state;
};

}  // namespace kiln
