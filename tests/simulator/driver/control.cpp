#include "control.h"

#include <utility>

#include "driver/address_space.h"
#include "driver/queue.h"

using namespace sim;

KilnSimCounters kiln_sim_counters() {
  const std::lock_guard lock(driver().mutex);
  return driver().counters;
}

void kiln_sim_count_sectors(bool on) {
  const std::lock_guard lock(driver().mutex);
  driver().count_sectors = on;
}

size_t kiln_sim_set_memory_size(int device, size_t bytes) {
  size_t former = 0;
  cuInit(0);
  call(__func__, [&] { former = std::exchange(device_at(device).memory_size, bytes); });
  return former;
}

const char* kiln_sim_last_violation() {
  const std::lock_guard lock(driver().mutex);
  thread_local std::string text;
  text = driver().last_violation;
  return text.c_str();
}

const char* kiln_sim_last_kernel() {
  const std::lock_guard lock(driver().mutex);
  thread_local std::string name;
  return (name = driver().last_kernel).c_str();
}

void kiln_sim_set_quiet(bool on) {
  const std::lock_guard lock(driver().mutex);
  driver().quiet = on;
}

CUresult kiln_sim_replace_kernels(const char* prefix, CUfunction replacement) {
  return call(__func__, [&] { driver().replacement = {prefix, replacement}; });
}

CUresult kiln_sim_enqueue(CUstream handle, const char* (*run)(void*), void (*release)(void*), void* data) {
  const std::shared_ptr<void> owned(
      data, release != nullptr ? release : +[](void*) {});
  return call_in_context(__func__, [&](Context& context) {
    const auto stream = stream_of(context, handle);
    if (&stream->context != &context)
      refuse(CUDA_ERROR_INVALID_HANDLE, "the stream belongs to another context");
    submit(stream, [run, owned] {
      if (const char* failure = run(owned.get())) refuse(CUDA_ERROR_LAUNCH_FAILED, "{}", failure);
    });
  });
}

void* kiln_sim_host_view(CUdeviceptr address, size_t bytes) {
  const std::lock_guard lock(driver().mutex);
  Context* running = driver().running;
  try {
    return memory_to_write(
        reachable_region(running != nullptr ? *running : current_context(), address, bytes), address, bytes);
  } catch (const Violation& violation) {
    report(fmt::format("illegal access by a library: {}", violation.what()));
    if (running != nullptr) running->fault = CUDA_ERROR_ILLEGAL_ADDRESS;
    return nullptr;
  }
}

void kiln_sim_report(const char* text) {
  const std::lock_guard lock(driver().mutex);
  report(text);
}
