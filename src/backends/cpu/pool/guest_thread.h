#pragma once

namespace kiln::backend::cpu {

/// Starts a thread that lasts as long as the process and keeps out of the host's affairs. Returns false if
/// the system refuses.
bool start_guest_thread(void* (*run)(void*), void* argument);

/// Moves the calling thread to another of its cores, if it has one. It may come back later.
void leave_core(int core);

}  // namespace kiln::backend::cpu
