#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "backends/backend.h"
#include "backends/cuda/driver.h"

namespace kiln::backend {
class Allocator;
}

namespace kiln::backend::cuda {

/// A GPU in use. It holds the primary context, which other libraries share, and is never destroyed.
struct Gpu {
  int index = 0;
  CUcontext context = nullptr;
  Allocator* allocator = nullptr;

  /// Guards the streams and the fault words.
  std::mutex streams_mutex{};
  Stream* default_stream = nullptr;
  std::vector<Stream*> streams{};
  /// What is left of a pinned page of fault words.
  std::span<std::uint32_t> spare_fault_words{};

  std::mutex events_mutex{};
  /// Untimed, then timed.
  std::array<std::vector<CUevent>, 2> spare_events{};
};

Gpu& gpu(int index);
std::vector<Gpu*> gpus_in_use();

/// The allocator of a GPU's own memory.
Allocator* make_allocator(int index, CUcontext context);

inline CUdeviceptr device_pointer(const void* data) { return reinterpret_cast<CUdeviceptr>(data); }

}  // namespace kiln::backend::cuda
