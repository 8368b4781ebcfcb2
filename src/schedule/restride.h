#pragma once

// Giving steps other memory for the same values.

#include "schedule/plan.h"

namespace kiln::schedule {

enum class Restride : std::uint8_t {
  /// No result may change by a bit, and no loop may come to run across its operand's rows.
  exactly,
  /// From contiguous images to channels-last ones.
  as_images,
};

/// The step with each operand that lies in `from` moved to `to`, which has the same shape; or nothing if some
/// operand cannot follow. Only those that are read are moved, unless `with_writes`.
std::optional<Step> restrided(const Step& step, const Place& from, const Place& to, bool with_writes,
                              Restride how);

}  // namespace kiln::schedule
