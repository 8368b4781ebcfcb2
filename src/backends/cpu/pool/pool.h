#pragma once

// The process's one pool of workers.
//
// Note [Seats]
// A launch has a seat for each thread that it may use, and each seat has a share of the tasks. The caller
// takes the first seat and offers the others to free workers. Whoever runs out of tasks claims from the other
// shares. When none is left, the caller withdraws the offers that were not accepted, and waits only for the
// workers that did sit down. So a worker that is asleep, busy with another launch or off its core delays
// nobody, and a kernel may be called any number of times by any of the threads, one call after another or at
// once.

#include "backends/backend.h"

namespace kiln::backend::cpu {

inline constexpr int max_threads = 1024;

/// Runs the launch on the calling thread and on those of the pool's first `workers` that are free. Workers
/// start when they are first needed, and those that cannot start are done without.
void run_on_pool(const Launch& launch, int workers);

}  // namespace kiln::backend::cpu
