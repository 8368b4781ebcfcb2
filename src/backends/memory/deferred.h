#pragma once

namespace kiln::backend {

/// Calls the functions given to `run_after_queued_work` whose work has finished. They are the user's, and
/// may call the driver or kiln, so they run here, on an ordinary thread that holds no lock, rather than as a
/// stream's callback.
void run_finished_callbacks() noexcept;

}  // namespace kiln::backend
