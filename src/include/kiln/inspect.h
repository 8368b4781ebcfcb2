#pragma once

// Looking at what the JIT does.

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "kiln/api.h"
#include "kiln/device.h"
#include "kiln/dims.h"
#include "kiln/dtype.h"

namespace kiln {

enum class ShapeClass : std::uint8_t { empty, scalar, contiguous, strided };

/// Where a launch found its kernel; `none` when it needed none.
enum class KernelOrigin : std::uint8_t { none, memory, bundle, disk, compiled };

KILN_API std::string_view to_string(ShapeClass shape_class);
KILN_API std::string_view to_string(KernelOrigin origin);

/// One tensor of a launch. Strides are in elements.
struct OperandRecord {
  bool is_output = false;
  DType dtype = float32;
  Dims shape;
  Dims strides;
  /// Over the launch's `merged_shape`.
  Dims merged_strides;
};

/// One step of an operation, from its operands to its kernel.
struct LaunchRecord {
  /// The recipe: "add(float32, float32)".
  std::string recipe;
  Device device;
  /// The iteration space, and what is left of it after dropping, ordering and merging; slowest dimension
  /// first.
  Dims shape;
  Dims merged_shape;
  std::vector<OperandRecord> operands;
  ShapeClass shape_class = ShapeClass::empty;
  /// Why it is in that class, such as "empty: no launch".
  std::string reason;
  /// The members below are set only when a kernel ran.
  bool launched = false;
  std::string variant;
  std::string hash;
  KernelOrigin origin = KernelOrigin::none;
  /// What compiling took, if this process compiled the kernel.
  double compile_seconds = 0;
  /// The kernel's source for either kind of device, whichever it ran on.
  std::function<std::string(DeviceType)> source;
  /// The PTX of the CUDA source for an architecture such as "sm_90". Needs NVRTC but no GPU.
  std::function<std::string(std::string_view architecture)> ptx;
};

/// Collects the launches that this thread makes while it lives. Traces nest, and each sees every launch.
class KILN_API LaunchTrace {
 public:
  LaunchTrace();
  ~LaunchTrace();
  LaunchTrace(const LaunchTrace&) = delete;
  LaunchTrace& operator=(const LaunchTrace&) = delete;

  const std::vector<LaunchRecord>& records() const { return records_; }

 private:
  std::vector<LaunchRecord> records_;
};

/// While it lives, this thread runs only the general variant of each kernel: slower, but one kernel for every
/// shape.
class KILN_API GeneralKernelsGuard {
 public:
  GeneralKernelsGuard();
  ~GeneralKernelsGuard();
  GeneralKernelsGuard(const GeneralKernelsGuard&) = delete;
  GeneralKernelsGuard& operator=(const GeneralKernelsGuard&) = delete;

 private:
  bool previous_;
};

/// Counts for the whole process.
struct KernelStats {
  std::int64_t launches = 0;
  /// Kernels loaded, by where each came from.
  std::int64_t compiled = 0;
  std::int64_t from_disk = 0;
  std::int64_t from_bundle = 0;
  double compile_seconds = 0;
  /// Launches that ran a bundle's general variant because it lacked the specialised one.
  std::int64_t general_fallbacks = 0;
};

KILN_API KernelStats kernel_stats();

}  // namespace kiln
