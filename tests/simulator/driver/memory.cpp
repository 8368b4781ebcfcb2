// Allocating and freeing memory, and asking about pointers.
#include "driver/address_space.h"
#include "driver/capture.h"
#include "driver/queue.h"

using namespace sim;

namespace {

using Kind = Allocation::Kind;

uint64_t counted_allocation(const Context& context, size_t bytes, Kind kind) {
  forbid_during_capture();
  const uint64_t address = allocate(context, bytes, kind).region.base;
  ++driver().counters.allocations;
  return address;
}

/// Freeing waits for the work of the context that the memory came from.
CUresult free_memory(const char* name, uint64_t address, Kind kind) {
  return call_in_context(name, [&](Context&) {
    forbid_during_capture();
    if (address == 0) return;
    if (const Allocation* allocation = allocation_at(address))
      finish_all(*Contexts::get(allocation->context->handle));
    release(address, kind);
    ++driver().counters.frees;
  });
}

template <class T>
void put(void* data, T value) {
  result(static_cast<T*>(data)) = value;
}

void describe(const Allocation& allocation, CUdeviceptr address, CUpointer_attribute attribute, void* data) {
  switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
      return put(data, allocation.context->handle);
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
      return put(data, allocation.on_host() ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE);
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
      return put(data, allocation.context->device);
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
      if (!allocation.on_host()) answer(CUDA_ERROR_INVALID_VALUE);
      return put(data, address);
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
      return put(data, address);
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
      return put(data, allocation.region.base);
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
      return put(data, allocation.region.size);
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
      return put(data, 0);
    default:
      refuse(CUDA_ERROR_NOT_SUPPORTED, "attribute {} is not simulated", static_cast<int>(attribute));
  }
}

/// Asking about pageable memory is how a program finds out that it is pageable, so it breaks no rule.
const Allocation& known_allocation(uint64_t address) {
  const Allocation* allocation = allocation_at(address);
  if (allocation == nullptr) answer(CUDA_ERROR_INVALID_VALUE);
  return *allocation;
}

}  // namespace

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  return call_in_context(__func__, [&](Context& context) {
    result(address) = counted_allocation(context, bytes, Kind::device);
  });
}

CUresult cuMemFree(CUdeviceptr address) { return free_memory(__func__, address, Kind::device); }

CUresult cuMemHostAlloc(void** memory, size_t bytes, unsigned int /*flags*/) {
  return call_in_context(__func__, [&](Context& context) {
    result(memory) = std::bit_cast<void*>(counted_allocation(context, bytes, Kind::pinned));
  });
}

CUresult cuMemAllocHost(void** memory, size_t bytes) { return cuMemHostAlloc(memory, bytes, 0); }

CUresult cuMemFreeHost(void* memory) {
  return free_memory(__func__, reinterpret_cast<uint64_t>(memory), Kind::pinned);
}

CUresult cuMemHostRegister(void* memory, size_t bytes, unsigned int /*flags*/) {
  return call_in_context(__func__, [&](Context& context) {
    forbid_during_capture();
    register_host_memory(context, memory, bytes);
  });
}

CUresult cuMemHostUnregister(void* memory) {
  return free_memory(__func__, reinterpret_cast<uint64_t>(memory), Kind::registered);
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr* address, void* memory, unsigned int /*flags*/) {
  return call_in_context(__func__, [&](Context&) {
    const Allocation& allocation = known_allocation(reinterpret_cast<uint64_t>(memory));
    if (!allocation.on_host()) answer(CUDA_ERROR_INVALID_VALUE);
    if (allocation.region.host != memory) {
      refuse(CUDA_ERROR_INVALID_VALUE, "the documentation promises an answer only for the start of a buffer");
    }
    result(address) = reinterpret_cast<CUdeviceptr>(memory);
  });
}

CUresult cuMemGetInfo(size_t* free, size_t* total) {
  return call_in_context(__func__, [&](Context& context) {
    const Device& device = device_at(context.device);
    result(free) = device.memory_size - std::min(device.memory_used, device.memory_size);
    result(total) = device.memory_size;
  });
}

CUresult cuMemGetAddressRange(CUdeviceptr* base, size_t* size, CUdeviceptr address) {
  return call_in_context(__func__, [&](Context&) {
    const Region& region = known_allocation(address).region;
    if (base != nullptr) *base = region.base;
    if (size != nullptr) *size = region.size;
  });
}

CUresult cuPointerGetAttribute(void* data, CUpointer_attribute attribute, CUdeviceptr address) {
  return call(__func__, [&] { describe(known_allocation(address), address, attribute, data); });
}
