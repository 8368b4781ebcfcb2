#pragma once

// Finding a kernel: in memory, else through jit::fetch_kernel.

#include <string>

#include "backends/backend.h"
#include "jit/variant.h"
#include "kiln/inspect.h"
#include "launch/definition.h"

namespace kiln::launch {

/// A loaded kernel, which lives as long as the process.
struct Kernel {
  backend::Function function = nullptr;
  /// What it was compiled for. Plan the launch from this, not from the variant that was asked for.
  jit::Variant variant;
  std::uint32_t fault_tag = 0;
  int pack_width = 1;
  /// See `jit::element_cost`.
  int element_cost = 1;
  /// An upper bound for one partial result of a reduction.
  int accumulator_bytes = 0;
  /// A bundle's general variant, standing in for one that could not be had.
  bool is_fallback = false;
  std::string hash;
  double compile_seconds = 0;
};

struct FoundKernel {
  const Kernel* kernel;
  KernelOrigin origin;
};

/// A hit takes no lock and allocates nothing. Threads that miss on one kernel compile it once.
FoundKernel find_kernel(const Definition& definition, const Signature& signature, const jit::Variant& variant,
                        Device device);

/// The same when no launch follows, for a variant that is already the platform's own.
void load_kernel(const Definition& definition, const Signature& signature, const jit::Variant& variant,
                 Device device);

/// Whether `find_kernel` would find it in memory.
bool is_loaded(const Definition& definition, const Signature& signature, const jit::Variant& variant,
               Device device);

void count_launch();

}  // namespace kiln::launch
