// A GPU's memory, and pinned host memory, from the driver.

#include <fmt/core.h>

#include "backends/cuda/gpu.h"
#include "backends/cuda/interface.h"
#include "backends/memory/allocator.h"
#include "jit/settings.h"
#include "kiln/error.h"

namespace kiln::backend::cuda {
namespace {

class DriverMemory final : public MemorySource {
 public:
  DriverMemory(CUcontext context, bool pinned) : context_(context), pinned_(pinned) {}

  char* acquire(std::size_t bytes) override {
    const ContextGuard guard(context_);
    void* host = nullptr;
    CUdeviceptr device = 0;
    const CUresult result = pinned_ ? guard.api.cuMemHostAlloc(&host, bytes, CU_MEMHOSTALLOC_PORTABLE)
                                    : guard.api.cuMemAlloc(&device, bytes);
    if (result == CUDA_ERROR_OUT_OF_MEMORY) return nullptr;
    check(result, "allocate memory");
    return pinned_ ? static_cast<char*>(host) : reinterpret_cast<char*>(device);
  }

  void give_back(char* start, std::size_t /*bytes*/) noexcept override {
    try {
      const ContextGuard guard(context_);
      const std::lock_guard lock(capture_mutex());
      if (pinned_) {
        guard.api.cuMemFreeHost(start);
      } else {
        // A free block may still be in use by work queued on its own stream, and cuMemFree does not promise
        // to wait for it.
        guard.api.cuCtxSynchronize();
        guard.api.cuMemFree(device_pointer(start));
      }
    } catch (const Error&) {
      return;  // The driver is shutting down, and takes the memory with it.
    }
  }

  void wait_for_all_work() override {
    const ContextGuard guard(context_);
    const std::lock_guard lock(capture_mutex());
    check(guard.api.cuCtxSynchronize(), "wait for the GPU");
  }

 private:
  CUcontext context_;
  bool pinned_;
};

std::atomic<Allocator*> pinned_once_made{nullptr};

Allocator* make_pinned_allocator() {
  // Any context will do, so avoid opening one on a GPU that the program does not use.
  const std::vector<Gpu*> open = gpus_in_use();
  CUcontext context = open.empty() ? gpu(0).context : open.front()->context;
  pinned_once_made = new Allocator({.name = "pinned host memory",
                                    .alignment = 512,
                                    .tracks_streams = true,
                                    .most_pending_bytes = 256 << 20},
                                   std::make_unique<DriverMemory>(context, true));
  return pinned_once_made;
}

bool read_poison_setting() {
  const std::string text = jit::variable("KILN_POISON");
  if (text.empty() || text == "0" || text == "1") return text == "1";
  throw Error(fmt::format("KILN_POISON must be '0' or '1', got '{}'", text));
}

}  // namespace

void poison_if_asked(Stream& stream, const Block& block) {
  static const bool is_asked = read_poison_setting();
  if (!is_asked) return;
  stream.submit([&block](void* native_stream) {
    // A NaN in every floating-point dtype, and far out of range as an index.
    constexpr std::uint32_t pattern = 0x7FFB7FFB;
    check(driver().cuMemsetD32Async(device_pointer(block.data), pattern, block.size / sizeof pattern,
                                    static_cast<CUstream>(native_stream)),
          "poison memory");
  });
}

Allocator* make_allocator(int index, CUcontext context) {
  return new Allocator({.name = fmt::format("cuda:{}", index), .alignment = 512, .tracks_streams = true},
                       std::make_unique<DriverMemory>(context, false));
}

Allocator& allocator(int index) { return *gpu(index).allocator; }

Allocator& pinned_allocator() {
  static Allocator* const instance = make_pinned_allocator();
  return *instance;
}

std::vector<Allocator*> allocators_in_use() {
  std::vector<Allocator*> allocators;
  for (const Gpu* device : gpus_in_use()) allocators.push_back(device->allocator);
  if (Allocator* pinned = pinned_once_made) allocators.push_back(pinned);
  return allocators;
}

}  // namespace kiln::backend::cuda
