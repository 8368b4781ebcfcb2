#pragma once

// A case that cannot run here says so, and is counted as skipped instead of passed.

#include <string_view>

namespace kiln::test {

/// Marks the running case as skipped. The caller then returns from it.
void skip(std::string_view reason);

}  // namespace kiln::test

/// Ends the case unless the condition holds: `SKIP_UNLESS(on_cuda(), "needs a GPU")`.
#define SKIP_UNLESS(condition, reason)                   \
  do {                                                   \
    if (!(condition)) return ::kiln::test::skip(reason); \
  } while (false)
