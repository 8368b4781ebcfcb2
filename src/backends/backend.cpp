// Which back end serves a device.

#include "backends/backend.h"

#include "backends/capture_stream.h"
#include "backends/cpu/interface.h"
#include "backends/cuda/interface.h"

namespace kiln::backend {

Stream& current_stream(Device device) {
  if (CaptureStream* capturing = capture_stream_on(device)) return *capturing;
  return device.is_cpu() ? cpu::stream() : cuda::current_stream(device.index());
}

const DeviceInfo& device_info(Device device) {
  if (device.is_cuda()) return cuda::device_info(device.index());
  static const DeviceInfo* const host = new DeviceInfo{jit::host_target()};
  return *host;
}

Function load(Device device, const jit::KernelCode& code) {
  return device.is_cpu() ? cpu::load(code) : cuda::load(device.index(), code);
}

}  // namespace kiln::backend
