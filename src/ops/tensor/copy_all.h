#pragma once

// Several copies at once.

#include <span>
#include <string_view>

#include "kiln/tensor.h"

namespace kiln::ops {

struct CopyPair {
  Tensor target;
  /// It broadcasts to the target.
  Tensor source;
};

/// All are on one device, and no target overlaps another or any source. A GPU makes one launch for up to 40
/// copies among 38 storages. A copy that converts, or is large and transposes, has a launch of its own.
void copy_all(std::span<const CopyPair> pairs);

/// That launch's line in a manifest.
inline constexpr std::string_view copy_all_line =
    "copy.all("
    "table uint8, table uint8, table uint8, table uint8, table uint8, table uint8, table uint8, "
    "table uint8, table uint8, table uint8, table uint8, table uint8, table uint8, table uint8, "
    "table uint8, table uint8, table uint8, table uint8, table uint8, table uint8, table uint8, "
    "table uint8, table uint8, table uint8, table uint8, table uint8, table uint8, table uint8, "
    "table uint8, table uint8, table uint8, table uint8, table uint8, table uint8, table uint8, "
    "table uint8, table uint8, table uint8) as uint8";

}  // namespace kiln::ops
