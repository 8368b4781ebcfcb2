#pragma once

// From a recording to a plan that is ready to run.

#include "schedule/passes.h"

namespace kiln::schedule {

/// Runs the passes and loads the kernels. Where a pass's kernel can be neither found nor compiled, the steps
/// stay as they were recorded. The result keeps alive the storages that it uses.
Plan make_schedule(const Plan& recorded, PassSet passes);

}  // namespace kiln::schedule
