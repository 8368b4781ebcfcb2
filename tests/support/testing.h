#pragma once

// All that a test file needs to include.

#include <doctest/doctest.h>
#include <kiln/kiln.h>

#include "support/array.h"
#include "support/expect.h"
#include "support/gradient.h"
#include "support/random.h"
#include "support/skip.h"

namespace kiln::test {

inline bool on_cuda() { return default_device().is_cuda(); }

/// How many kernels `work` launches.
inline int count_launches(const std::function<void()>& work) {
  const LaunchTrace trace;
  work();
  int count = 0;
  for (const LaunchRecord& record : trace.records()) count += record.launched ? 1 : 0;
  return count;
}

}  // namespace kiln::test
