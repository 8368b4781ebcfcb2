#pragma once

// From a kernel's source to its machine code: a bundle, else the disk cache, else the target's compiler.

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "jit/target.h"

namespace kiln::jit {

struct KernelRequest {
  /// The operation, such as "add" or "mul.backward", for the kernel's symbol.
  std::string operation;
  /// "add(float32, float32)" and "contiguous dd": what errors and logs call the kernel.
  std::string recipe;
  std::string variant;
  Target target;
  /// Makes the whole translation unit, in which the entry point is named `KILN_KERNEL`.
  std::function<std::string()> source;
  /// Tells this recipe from every other in a bundle.
  std::string identity{};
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

/// Whether `fetch_kernel` would find it in a bundle.
bool is_bundled(const KernelRequest& request);

/// For a new bundle: from the disk cache or the compiler, whatever `KILN_COMPILE` says.
KernelCode build_kernel(const KernelRequest& request);

/// NVRTC's PTX for an architecture such as "sm_90". Needs no GPU. Throws `std::runtime_error`.
std::string compile_to_ptx(std::string_view source, std::string_view architecture);

}  // namespace kiln::jit
