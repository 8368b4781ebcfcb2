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

/// The host memory behind a range that is about to be filled.
std::byte* memory_to_write(const Region& region, uint64_t address, size_t bytes);
/// Copies a range, and with it the record of which of its bytes were ever written.
void copy_range(const Region& to_region, uint64_t to, const Region& from_region, uint64_t from, size_t bytes);
/// Makes a range as it was when it was allocated. Its start and length are multiples of 4.
void poison_range(const Region& region, uint64_t address, size_t bytes);

inline std::byte* host_pointer(const Region& region, uint64_t address) {
  return region.host + (address - region.base);
}

}  // namespace sim
