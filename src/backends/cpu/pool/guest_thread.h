#pragma once

namespace kiln::backend::cpu {

/// Starts a thread that lasts as long as the process and keeps out of the host's affairs. Returns false if
/// the system refuses.
bool start_guest_thread(void* (*run)(void*), void* argument);

}  // namespace kiln::backend::cpu
