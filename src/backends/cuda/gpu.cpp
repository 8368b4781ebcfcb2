#include "backends/cuda/gpu.h"

#include <fmt/core.h>

#include <atomic>

#include "backends/cuda/interface.h"
#include "kiln/error.h"

namespace kiln::backend::cuda {
namespace {

/// One object for each GPU, made on first use and then found without a lock.
template <class T>
class PerDevice {
 public:
  T* find(int index) const {
    return index >= 0 && index < most_devices ? slots_[index].load(std::memory_order_acquire) : nullptr;
  }

  /// `make` throws for an index that is no GPU's.
  T& get(int index, T* (*make)(int)) {
    if (T* found = find(index)) return *found;
    const std::lock_guard lock(mutex_);
    if (T* found = find(index)) return *found;
    T* made = make(index);
    slots_[index] = made;
    return *made;
  }

 private:
  std::mutex mutex_;
  std::array<std::atomic<T*>, most_devices> slots_{};
};

constinit PerDevice<Gpu> gpus;
constinit PerDevice<DeviceInfo> infos;

CUdevice handle_of(int index) {
  const int count = driver().device_count;
  if (index < 0 || index >= count) {
    throw Error(fmt::format("cuda:{}: there is no such GPU; the driver offers {}", index, count));
  }
  CUdevice device = 0;
  check(driver().cuDeviceGet(&device, index), "find the device");
  return device;
}

int attribute(int index, CUdevice_attribute which) {
  int value = 0;
  check(driver().cuDeviceGetAttribute(&value, which, handle_of(index)), "read the device's properties");
  return value;
}

Gpu* make_gpu(int index) {
  CUcontext context = nullptr;
  check(driver().cuDevicePrimaryCtxRetain(&context, handle_of(index)), "open the device");
  return new Gpu{.index = index, .context = context, .allocator = make_allocator(index, context)};
}

DeviceInfo* make_info(int index) {
  const std::string target =
      fmt::format("sm_{}{}", attribute(index, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR),
                  attribute(index, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR));
  return new DeviceInfo{{jit::Platform::cuda, target},
                        attribute(index, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)};
}

void ask_for_peer_access(Gpu& own, const Gpu& peer) {
  std::call_once(own.peer_access_asked[peer.index], [&] {
    const ContextGuard guard(own.context);
    int possible = 0;
    const CUresult asked =
        guard.api.cuDeviceCanAccessPeer(&possible, handle_of(own.index), handle_of(peer.index));
    // It fails if the host has enabled it, or if the GPU has its fill of peers. Copies work either way.
    if (asked == CUDA_SUCCESS && possible != 0) guard.api.cuCtxEnablePeerAccess(peer.context, 0);
  });
}

}  // namespace

void connect_peers(Gpu& first, Gpu& second) {
  ask_for_peer_access(first, second);
  ask_for_peer_access(second, first);
}

Gpu& gpu(int index) { return gpus.get(index, make_gpu); }

std::vector<Gpu*> gpus_in_use() {
  std::vector<Gpu*> found;
  for (int index = 0; index < most_devices; ++index) {
    if (Gpu* device = gpus.find(index)) found.push_back(device);
  }
  return found;
}

const DeviceInfo& device_info(int index) { return infos.get(index, make_info); }

std::string device_name(int index) {
  char name[256] = {};
  check(driver().cuDeviceGetName(name, sizeof name - 1, handle_of(index)), "read the device's name");
  return name;
}

Function load(int index, const jit::KernelCode& code) {
  const ContextGuard guard(gpu(index).context);
  const std::string action = "load the kernel " + code.symbol;
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  check(guard.api.cuModuleLoadData(&module, code.bytes.c_str()), action.c_str());
  check(guard.api.cuModuleGetFunction(&function, module, code.symbol.c_str()), action.c_str());
  return function;
}

}  // namespace kiln::backend::cuda
