#pragma once

// From a kernel's source to its machine code: the disk cache, else the target's compiler.

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "jit/target.h"

namespace kiln::jit {

struct KernelRequest {
  /// The operation, such as "add" or "mul.backward", for the kernel's symbol.
  std::string operation;
  /// "add(float32, float32)" and "contiguous dd": what errors and logs call the kernel, and its place in a
  /// bundle.
  std::string recipe;
  std::string variant;
  Target target;
  /// Makes the whole translation unit, in which the entry point is named `KILN_KERNEL`.
  std::function<std::string()> source;
};

enum class Origin : std::uint8_t { bundle, disk, compiled };

struct KernelCode {
  /// A shared object, a cubin or PTX.
  std::string bytes;
  std::string symbol;
  std::string hash;
  Origin origin = Origin::compiled;
  double compile_seconds = 0;
};

/// Safe to call from many threads, and different kernels compile side by side. Throws `std::runtime_error`.
KernelCode fetch_kernel(const KernelRequest& request);

/// NVRTC's PTX for an architecture such as "sm_90". Needs no GPU. Throws `std::runtime_error`.
std::string compile_to_ptx(std::string_view source, std::string_view architecture);

}  // namespace kiln::jit
