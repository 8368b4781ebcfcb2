#pragma once

#include <cstdint>
#include <iosfwd>
#include <string>
#include <string_view>

#include "kiln/api.h"

namespace kiln {

enum class DeviceType : std::uint8_t { cpu, cuda };

/// Where a tensor lives: the CPU, or one GPU.
class KILN_API Device {
 public:
  constexpr Device() = default;
  constexpr Device(DeviceType type, int index = 0) : type_(type), index_(index) {}
  /// Reads "cpu", "cuda", "cuda:1" or "auto", which is `best_device()`.
  Device(std::string_view name);
  Device(const char* name) : Device(std::string_view(name)) {}
  Device(const std::string& name) : Device(std::string_view(name)) {}

  constexpr DeviceType type() const { return type_; }
  constexpr int index() const { return index_; }
  constexpr bool is_cpu() const { return type_ == DeviceType::cpu; }
  constexpr bool is_cuda() const { return type_ == DeviceType::cuda; }
  friend constexpr bool operator==(Device a, Device b) = default;

 private:
  DeviceType type_ = DeviceType::cpu;
  int index_ = 0;
};

/// "cpu" or "cuda:0".
KILN_API std::string to_string(Device device);
KILN_API std::ostream& operator<<(std::ostream& out, Device device);

/// The first GPU if kiln can run on it, else the CPU.
KILN_API Device best_device();
/// The GPUs that the driver offers; 0 without a driver.
KILN_API int cuda_device_count();
/// Why `best_device()` is the CPU, with what to install or set. Empty when it is a GPU.
KILN_API std::string cuda_unavailable_reason();
/// A line for people: "cuda:0 (NVIDIA H100, sm_90)" or "cpu (x86-64-v3, 2 threads)".
KILN_API std::string describe(Device device);

/// Where creation functions put a tensor when no device is given: `KILN_DEVICE`, else the CPU.
KILN_API Device default_device();
KILN_API void set_default_device(Device device);

/// Waits for the work that this thread queued on the device, and throws an error found in its data.
KILN_API void synchronize(Device device = default_device());

}  // namespace kiln
