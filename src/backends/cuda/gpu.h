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

/// Where kernels report a `jit::Fault`. It is pinned memory, so reading it takes no copy.
struct FaultWord {
  std::uint32_t* on_host = nullptr;
  std::uint32_t* on_device = nullptr;
};

/// A GPU in use. It holds the primary context, which other libraries share, and is never destroyed.
struct Gpu {
  int index = 0;
  CUcontext context = nullptr;
  Allocator* allocator = nullptr;

  std::mutex streams_mutex{};
  Stream* default_stream = nullptr;
  std::vector<Stream*> streams{};
  /// Where captured lists become graphs. Guarded by `capture_mutex`.
  Stream* capture_stream = nullptr;

  std::mutex fault_words_mutex{};
  std::vector<FaultWord> spare_fault_words{};

  /// By the other GPU's index.
  std::array<std::once_flag, most_devices> peer_access_asked{};

  std::mutex events_mutex{};
  /// Untimed, then timed.
  std::array<std::vector<CUevent>, 2> spare_events{};
};

Gpu& gpu(int index);
std::vector<Gpu*> gpus_in_use();

/// Lets two GPUs reach each other's memory where the hardware can. Copies otherwise go through the host.
void connect_peers(Gpu& first, Gpu& second);

/// It holds 0, and returns to the GPU's spares with its last owner.
std::shared_ptr<const FaultWord> borrow_fault_word(Gpu& gpu);

/// Held while a stream is captured, which waiting for a whole context would spoil.
std::mutex& capture_mutex();

/// The allocator of a GPU's own memory.
Allocator* make_allocator(int index, CUcontext context);

inline CUdeviceptr device_pointer(const void* data) { return reinterpret_cast<CUdeviceptr>(data); }

}  // namespace kiln::backend::cuda
