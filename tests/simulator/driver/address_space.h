#pragma once

#include "driver/state.h"
#include "ptx/execute.h"

namespace sim {

/// Device memory has addresses that the host cannot dereference and that are never used twice. Pinned host
/// memory has the same address on both sides.
struct Allocation {
  enum class Kind : uint8_t { device, module_variable, pinned, registered };

  Region region;
  Kind kind;
  const Context* context;

  bool on_host() const { return kind == Kind::pinned || kind == Kind::registered; }
};

/// Allocates poisoned memory.
Allocation& allocate(const Context& context, size_t bytes, Allocation::Kind kind);
void register_host_memory(const Context& context, void* memory, size_t bytes);
void release(uint64_t address, Allocation::Kind kind);
void release_allocations(const Context& context);

bool is_device_address(uint64_t address);

/// The allocation with this address in it, or null.
const Allocation* allocation_at(uint64_t address);

/// The allocation that holds a whole range.
const Allocation& allocation_holding(uint64_t address, size_t bytes);

/// The same for a kernel, which reaches its own context's memory, its peers' and pinned memory.
Region reachable_region(const Context& context, uint64_t address, size_t bytes);

inline std::byte* host_pointer(const Region& region, uint64_t address) {
  return region.host + (address - region.base);
}

}  // namespace sim
