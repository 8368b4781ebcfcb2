#pragma once

// What tests and test-only libraries may ask of the simulated driver. A library links against the simulator;
// a test that also runs on a real GPU looks these names up with dlsym. The product never uses them.

#include <cuda.h>

extern "C" {

/// Totals since the process started. The struct only grows at the end.
struct KilnSimCounters {
  uint64_t launches;             ///< calls of cuLaunchKernel
  uint64_t launches_with_stack;  ///< those whose kernel ptxas gave a stack frame: spills, or arrays in local
                                 ///< memory
  uint64_t graph_launches;       ///< calls of cuGraphLaunch
  uint64_t copies;               ///< calls that copy or set memory
  uint64_t allocations;          ///< of device or pinned memory
  uint64_t frees;                ///< likewise
  uint64_t synchronizations;     ///< calls that wait for queued work
  uint64_t module_loads;
  uint64_t
      sectors_read;  ///< 32-byte sectors of global memory, per request of a warp, once the kernel has run
  uint64_t sectors_written;
  uint64_t violations;
  uint64_t copies_through_host;  ///< between GPUs that have no peer access to each other
  uint64_t atomics;              ///< requests of a warp, once the kernel has run
};

KilnSimCounters kiln_sim_counters();

/// Sectors are counted only while this is on, since counting takes time.
void kiln_sim_count_sectors(bool on);

/// Sets a device's memory size in bytes and returns the former one.
size_t kiln_sim_set_memory_size(int device, size_t bytes);

/// The text of the last broken rule, or "". It stays valid until this thread asks again.
const char* kiln_sim_last_violation();

/// Violations go to stderr unless this is on.
void kiln_sim_set_quiet(bool on);

/// How many launches had a race on shared memory or read memory that nothing wrote, since the last call.
/// Those that a test has taken in this way do not bring about KILN_SIM_EXIT_CODE.
uint64_t kiln_sim_take_hazards();

/// The name of the kernel that was launched last. It stays valid until this thread asks again.
const char* kiln_sim_last_kernel();

/// Until the next call, a launch of a kernel whose name starts with `prefix` runs `replacement` instead, if
/// that is not null. A test plants a fault in this way.
CUresult kiln_sim_replace_kernels(const char* prefix, CUfunction replacement);

/// Queues a library's work on a stream of the current context, or adds it to the graph being captured.
/// `run` is called each time the work runs; it returns null, or a message that becomes the context's fault.
/// `release`, which may be null, is called once when `data` is no longer needed, also if this call fails.
CUresult kiln_sim_enqueue(CUstream stream, const char* (*run)(void* data), void (*release)(void* data),
                          void* data);

/// The host memory behind a range of device addresses. Returns null and reports a violation unless the whole
/// range is in one live allocation that the context may use. Within `run`, that also faults the context.
/// The range counts as written from then on.
void* kiln_sim_host_view(CUdeviceptr address, size_t bytes);

/// Reports a rule that a test-only library found broken.
void kiln_sim_report(const char* text);
}
