#pragma once

// What the CPU back end offers the rest of backends/.

#include "backends/backend.h"

namespace kiln::backend {
class Allocator;
class CaptureStream;
}  // namespace kiln::backend

namespace kiln::backend::cpu {

/// The calling thread's own, so that a fault reaches the thread that caused it.
Stream& stream();
Allocator& allocator();
std::unique_ptr<CaptureStream> make_capture_stream();
Function load(const jit::KernelCode& code);

/// Shares a launch's tasks among its threads.
void run_in_parallel(const Launch& launch);
void set_threads(int threads);

}  // namespace kiln::backend::cpu
