#include "driver/address_space.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "poison.h"

namespace sim {
namespace {

// No process has memory here, on x86-64 or on AArch64.
constexpr uint64_t device_window = 0x00D0'0000'0000'0000;
constexpr size_t alignment = 256;
constexpr size_t gap = size_t{1} << 20;
constexpr size_t huge_page = size_t{2} << 20;
constexpr size_t sparse_from = size_t{1} << 30;
constexpr size_t sparse_piece = size_t{8} << 20;

std::map<uint64_t, Allocation>& allocations() {
  static auto& all = *new std::map<uint64_t, Allocation>;
  return all;
}

/// Aligned as much as the driver promises, and no more.
uint64_t next_device_address(size_t bytes) {
  static uint64_t next = device_window + gap + alignment;
  return std::exchange(next, next + round_up(bytes, gap) + gap);
}

/// Maps one poisoned file again and again, so that only the pages that are written take up memory.
std::byte* sparse_poisoned_memory(size_t bytes) {
  static const int file = [] {
    std::vector<std::byte> piece(sparse_piece);
    poison(piece.data(), piece.size());
    const int made = memfd_create("poison", MFD_CLOEXEC);
    return write(made, piece.data(), piece.size()) == static_cast<ssize_t>(piece.size()) ? made : -1;
  }();
  constexpr int flags = MAP_PRIVATE | MAP_NORESERVE;
  const size_t size = round_up(bytes, sparse_piece);
  void* start = mmap(nullptr, size, PROT_NONE, flags | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) answer(CUDA_ERROR_OUT_OF_MEMORY);
  auto* memory = static_cast<std::byte*>(start);
  for (size_t offset = 0; offset < size; offset += sparse_piece) {
    if (mmap(memory + offset, sparse_piece, PROT_READ | PROT_WRITE, flags | MAP_FIXED, file, 0) ==
        MAP_FAILED) {
      munmap(memory, size);
      answer(CUDA_ERROR_OUT_OF_MEMORY);
    }
  }
  return memory;
}

std::byte* poisoned_memory(size_t bytes) {
  if (bytes >= sparse_from) return sparse_poisoned_memory(bytes);
  const size_t unit = bytes >= huge_page ? huge_page : alignment;
  auto* memory = static_cast<std::byte*>(std::aligned_alloc(unit, round_up(bytes, unit)));
  if (memory == nullptr) answer(CUDA_ERROR_OUT_OF_MEMORY);
  if (unit == huge_page) madvise(memory, bytes, MADV_HUGEPAGE);
  poison(memory, bytes);
  return memory;
}

/// Pages that are never touched take up no memory.
uint8_t* zeroed_pages(size_t bytes) {
  void* pages =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (pages == MAP_FAILED) answer(CUDA_ERROR_OUT_OF_MEMORY);
  return static_cast<uint8_t*>(pages);
}

void give_back(const Allocation& allocation) {
  if (allocation.kind == Allocation::Kind::device) {
    device_at(allocation.context->device).memory_used -= allocation.region.size;
    munmap(allocation.region.written, allocation.region.size);
  }
  if (allocation.kind == Allocation::Kind::registered) return;
  if (allocation.region.size < sparse_from) return std::free(allocation.region.host);
  munmap(allocation.region.host, round_up(allocation.region.size, sparse_piece));
}

const Allocation* allocation_below(uint64_t address) {
  const auto above = allocations().upper_bound(address);
  return above == allocations().begin() ? nullptr : &std::prev(above)->second;
}

}  // namespace

Allocation& allocate(const Context& context, size_t bytes, Allocation::Kind kind) {
  if (bytes == 0) refuse(CUDA_ERROR_INVALID_VALUE, "an allocation of 0 bytes");
  Device& device = device_at(context.device);
  const bool counted = kind == Allocation::Kind::device;
  const size_t room =
      counted ? device.memory_size - std::min(device.memory_used, device.memory_size) : size_t{1} << 36;
  if (bytes > room) answer(CUDA_ERROR_OUT_OF_MEMORY);
  std::byte* host = poisoned_memory(bytes);
  if (counted) device.memory_used += bytes;
  const uint64_t base =
      kind == Allocation::Kind::pinned ? reinterpret_cast<uint64_t>(host) : next_device_address(bytes);
  // The host writes pinned memory unseen, and a module's variables start with values.
  return allocations()[base] = {
             {base, bytes, host, true, counted ? zeroed_pages(bytes) : nullptr}, kind, &context};
}

void register_host_memory(const Context& context, void* memory, size_t bytes) {
  const auto base = reinterpret_cast<uint64_t>(memory);
  if (memory == nullptr || bytes == 0) refuse(CUDA_ERROR_INVALID_VALUE, "an empty range");
  const Allocation* below = allocation_below(base + bytes - 1);
  if (below != nullptr && below->region.base + below->region.size > base) {
    refuse(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED, "a part of the range is pinned already");
  }
  allocations()[base] = {
      {base, bytes, static_cast<std::byte*>(memory)}, Allocation::Kind::registered, &context};
}

void release(uint64_t address, Allocation::Kind kind) {
  const auto found = allocations().find(address);
  if (found == allocations().end() || found->second.kind != kind) {
    refuse(CUDA_ERROR_INVALID_VALUE, "{:#x} is not the start of a live allocation of this kind", address);
  }
  give_back(found->second);
  allocations().erase(found);
}

void release_allocations(const Context& context) {
  std::erase_if(allocations(), [&](const auto& entry) {
    if (entry.second.context == &context) give_back(entry.second);
    return entry.second.context == &context;
  });
}

std::byte* memory_to_write(const Region& region, uint64_t address, size_t bytes) {
  if (region.written != nullptr) std::memset(region.written + (address - region.base), 1, bytes);
  return host_pointer(region, address);
}

void copy_range(const Region& to_region, uint64_t to, const Region& from_region, uint64_t from,
                size_t bytes) {
  std::memcpy(memory_to_write(to_region, to, bytes), host_pointer(from_region, from), bytes);
  if (to_region.written == nullptr || from_region.written == nullptr) return;
  std::memcpy(to_region.written + (to - to_region.base), from_region.written + (from - from_region.base),
              bytes);
}

void poison_range(const Region& region, uint64_t address, size_t bytes) {
  // Even a look at each page of so much would take seconds.
  if (bytes >= sparse_from) return;
  // Only what was written is touched, which keeps a sparse allocation sparse.
  constexpr size_t piece = 4096;
  for (size_t offset = address - region.base, end = offset + bytes; offset < end; offset += piece) {
    const size_t size = std::min(piece, end - offset);
    if (region.written != nullptr) {
      if (std::memchr(region.written + offset, 1, size) == nullptr) continue;
      std::memset(region.written + offset, 0, size);
    }
    std::fill_n(reinterpret_cast<uint32_t*>(region.host + offset), size / 4,
                static_cast<uint32_t>(poison_bits));
  }
}

bool is_device_address(uint64_t address) { return address >> 52 == device_window >> 52; }

const Allocation* allocation_at(uint64_t address) {
  const Allocation* below = allocation_below(address);
  return below != nullptr && below->region.holds(address, 1) ? below : nullptr;
}

const Allocation& allocation_holding(uint64_t address, size_t bytes) {
  const Allocation* below = allocation_below(address);
  if (below != nullptr && below->region.holds(address, bytes)) return *below;
  if (below != nullptr &&
      address - below->region.base < below->region.size + (below->on_host() ? 16 : gap / 2)) {
    refuse(CUDA_ERROR_INVALID_VALUE, "{} bytes at offset {} of an allocation of {} bytes", bytes,
           address - below->region.base, below->region.size);
  }
  refuse(CUDA_ERROR_INVALID_VALUE, "{} bytes at {:#x}, which is {}", bytes, address,
         is_device_address(address) ? "in no live allocation" : "neither device memory nor pinned");
}

Region reachable_region(const Context& context, uint64_t address, size_t bytes) {
  const Allocation& allocation = allocation_holding(address, bytes);
  if (!allocation.on_host() && allocation.context != &context &&
      !context.peers.contains(allocation.context)) {
    refuse(CUDA_ERROR_INVALID_VALUE, "{:#x} belongs to another context, on device {}", address,
           allocation.context->device);
  }
  return allocation.region;
}

}  // namespace sim
