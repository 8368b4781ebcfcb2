// Copies and fills. Each returns as early as the driver's documentation allows.
#include <algorithm>

#include "driver/address_space.h"
#include "driver/capture.h"
#include "driver/queue.h"
#include "poison.h"

using namespace sim;

namespace {

enum class Side : uint8_t { host, device, either };

struct End {
  uint64_t address;
  Side side;
};

End host(const void* memory) { return {reinterpret_cast<uint64_t>(memory), Side::host}; }
End device(CUdeviceptr address) { return {address, Side::device}; }
End either(CUdeviceptr address) { return {address, Side::either}; }

/// Looked up again when the work runs, by when the memory may have been freed.
Region live_region(uint64_t address, size_t bytes) { return allocation_holding(address, bytes).region; }

Region pageable_region(uint64_t address, const void* memory, size_t bytes) {
  return {address, bytes, static_cast<std::byte*>(const_cast<void*>(memory))};
}

/// Checks one end of a copy, and tells whether it is pageable host memory.
bool is_pageable(End end, size_t bytes) {
  if (end.address == 0) refuse(CUDA_ERROR_INVALID_VALUE, "a null pointer");
  const bool on_device = is_device_address(end.address);
  if (on_device && end.side == Side::host)
    refuse(CUDA_ERROR_INVALID_VALUE, "{:#x} is not host memory", end.address);
  if (!on_device && end.side != Side::device && allocation_at(end.address) == nullptr) return true;
  allocation_holding(end.address, bytes);
  return false;
}

/// With no stream, this is the call without "Async" in its name.
CUresult copy(const char* name, End to, End from, size_t bytes,
              std::optional<CUstream> handle = std::nullopt) {
  return call_in_context(name, [&](Context& context) {
    const auto stream = stream_of(context, handle.value_or(nullptr));
    if (bytes == 0) return;
    const bool to_pageable = is_pageable(to, bytes);
    const bool from_pageable = is_pageable(from, bytes);
    if (std::max(to.address, from.address) - std::min(to.address, from.address) < bytes) {
      refuse(CUDA_ERROR_INVALID_VALUE, "the source and the destination overlap");
    }
    if (to_pageable || from_pageable) forbid_if_captured(*stream);
    ++driver().counters.copies;

    // A pageable source is staged at once, but the transfer may still be under way on return.
    std::vector<std::byte> staged;
    if (from_pageable) {
      const auto* source = std::bit_cast<const std::byte*>(from.address);
      staged.assign(source, source + bytes);
    }
    const bool touches_host = !is_device_address(to.address) || !is_device_address(from.address);
    if (!handle && from_pageable) wait_for(submit(stream, {}));
    const Ticket ticket = submit(stream, [=, staged = std::move(staged)] {
      const Region target = to_pageable ? pageable_region(to.address, std::bit_cast<void*>(to.address), bytes)
                                        : live_region(to.address, bytes);
      const Region source = from_pageable ? pageable_region(from.address, staged.data(), bytes)
                                          : live_region(from.address, bytes);
      copy_range(target, to.address, source, from.address, bytes);
    });
    const bool staged_upload = from_pageable && is_device_address(to.address);
    if (to_pageable || (!handle && touches_host && !staged_upload)) wait_for(ticket);
  });
}

template <class T>
CUresult fill(const char* name, CUdeviceptr address, T value, size_t count, CUstream handle = nullptr) {
  return call_in_context(name, [&](Context& context) {
    const auto stream = stream_of(context, handle);
    if (count == 0) return;
    if (address % sizeof(T) != 0) refuse(CUDA_ERROR_INVALID_VALUE, "{:#x} is misaligned", address);
    const size_t bytes = count * sizeof(T);
    reachable_region(context, address, bytes);
    // This is how a caching allocator says that a block starts a new life, so it does not count as work.
    if (uint32_t{value} == static_cast<uint32_t>(poison_bits)) {
      submit(stream, [=] { poison_range(live_region(address, bytes), address, bytes); });
      return;
    }
    ++driver().counters.copies;
    submit(stream, [=] {
      std::fill_n(reinterpret_cast<T*>(memory_to_write(live_region(address, bytes), address, bytes)), count,
                  value);
    });
  });
}

CUresult copy_between_contexts(const char* name, CUdeviceptr to, CUcontext to_context, CUdeviceptr from,
                               CUcontext from_context, size_t bytes, std::optional<CUstream> stream) {
  const CUresult checked = call(name, [&] {
    if (bytes == 0) return;
    const Context& target = *Contexts::get(to_context);
    const Context& source = *Contexts::get(from_context);
    reachable_region(target, to, bytes);
    reachable_region(source, from, bytes);
    const bool direct =
        target.device == source.device || target.peers.contains(&source) || source.peers.contains(&target);
    driver().counters.copies_through_host += direct ? 0 : 1;
  });
  return checked != CUDA_SUCCESS ? checked : copy(name, device(to), device(from), bytes, stream);
}

}  // namespace

CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t bytes) {
  return copy(__func__, either(to), either(from), bytes);
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return copy(__func__, either(to), either(from), bytes, stream);
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, size_t bytes) {
  return copy(__func__, device(to), host(from), bytes);
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  return copy(__func__, device(to), host(from), bytes, stream);
}

CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t bytes) {
  return copy(__func__, host(to), device(from), bytes);
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return copy(__func__, host(to), device(from), bytes, stream);
}

CUresult cuMemcpyDtoD(CUdeviceptr to, CUdeviceptr from, size_t bytes) {
  return copy(__func__, device(to), device(from), bytes);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return copy(__func__, device(to), device(from), bytes, stream);
}

CUresult cuMemcpyPeer(CUdeviceptr to, CUcontext to_context, CUdeviceptr from, CUcontext from_context,
                      size_t bytes) {
  return copy_between_contexts(__func__, to, to_context, from, from_context, bytes, std::nullopt);
}

CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext to_context, CUdeviceptr from, CUcontext from_context,
                           size_t bytes, CUstream stream) {
  return copy_between_contexts(__func__, to, to_context, from, from_context, bytes, stream);
}

CUresult cuMemsetD8(CUdeviceptr to, unsigned char value, size_t count) {
  return fill(__func__, to, value, count);
}

CUresult cuMemsetD16(CUdeviceptr to, unsigned short value, size_t count) {
  return fill(__func__, to, value, count);
}

CUresult cuMemsetD32(CUdeviceptr to, unsigned int value, size_t count) {
  return fill(__func__, to, value, count);
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t count, CUstream stream) {
  return fill(__func__, to, value, count, stream);
}

CUresult cuMemsetD16Async(CUdeviceptr to, unsigned short value, size_t count, CUstream stream) {
  return fill(__func__, to, value, count, stream);
}

CUresult cuMemsetD32Async(CUdeviceptr to, unsigned int value, size_t count, CUstream stream) {
  return fill(__func__, to, value, count, stream);
}
