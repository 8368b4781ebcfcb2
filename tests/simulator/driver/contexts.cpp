// Primary and created contexts, and each thread's stack of them.
#include "driver/address_space.h"
#include "driver/capture.h"
#include "driver/queue.h"

using namespace sim;

namespace {

/// Has no destructor, so that calls from other thread-local destructors still find it.
struct ContextStack {
  std::array<Context*, 64> entries;
  size_t size;

  Context* top() const { return size == 0 ? nullptr : entries[size - 1]; }

  void push(Context& context) {
    if (size == entries.size())
      refuse(CUDA_ERROR_INVALID_VALUE, "{} contexts were pushed and never popped", size);
    entries[size++] = &context;
  }
};

thread_local ContextStack stack;

Context& new_context(CUdevice device) {
  device_at(device);
  const auto context = std::make_shared<Context>();
  context->device = device;
  context->handle = Contexts::add(context);
  context->legacy_stream = std::make_shared<Stream>(*context, true);
  return *context;
}

void destroy(Context& context) {
  finish_all(context);
  release_allocations(context);
  context.alive = false;
  context.fault = CUDA_SUCCESS;
  context.peers.clear();
}

CUresult create(CUcontext* handle, CUdevice device) {
  return call("cuCtxCreate", [&] {
    Context& context = new_context(device);
    stack.push(context);
    result(handle) = context.handle;
  });
}

}  // namespace

Context& sim::current_context() {
  if (stack.top() == nullptr) refuse(CUDA_ERROR_INVALID_CONTEXT, "this thread has no current context");
  return *stack.top();
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* handle, CUdevice device) {
  return call(__func__, [&] {
    Context*& primary = device_at(device).primary;
    if (primary == nullptr) primary = &new_context(device);
    primary->alive = true;
    ++primary->retained;
    result(handle) = primary->handle;
  });
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  return call(__func__, [&] {
    Context* primary = device_at(device).primary;
    if (primary == nullptr || primary->retained == 0)
      refuse(CUDA_ERROR_INVALID_CONTEXT, "it is not retained");
    if (--primary->retained == 0) destroy(*primary);
  });
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned int* flags, int* active) {
  return call(__func__, [&] {
    const Context* primary = device_at(device).primary;
    result(flags) = 0;
    result(active) = primary != nullptr && primary->alive ? 1 : 0;
  });
}

#if CUDA_VERSION >= 13000
CUresult cuCtxCreate(CUcontext* handle, CUctxCreateParams* /*parameters*/, unsigned int /*flags*/,
                     CUdevice device) {
  return create(handle, device);
}
#else
CUresult cuCtxCreate(CUcontext* handle, unsigned int /*flags*/, CUdevice device) {
  return create(handle, device);
}
#endif

CUresult cuCtxDestroy(CUcontext handle) {
  return call(__func__, [&] {
    Context& context = *Contexts::get(handle);
    if (&context == device_at(context.device).primary || !context.alive) {
      refuse(CUDA_ERROR_INVALID_CONTEXT, "the context is a primary one, or already destroyed");
    }
    destroy(context);
    if (stack.top() == &context) --stack.size;
  });
}

CUresult cuCtxPushCurrent(CUcontext handle) {
  return call_without_waiting(__func__, [&] { stack.push(*Contexts::get(handle)); });
}

CUresult cuCtxPopCurrent(CUcontext* handle) {
  return call_without_waiting(__func__, [&] {
    const Context& context = current_context();
    if (handle != nullptr) *handle = context.handle;
    --stack.size;
  });
}

CUresult cuCtxSetCurrent(CUcontext handle) {
  return call(__func__, [&] {
    Context* context = handle == nullptr ? nullptr : Contexts::get(handle).get();
    if (stack.size > 0) --stack.size;
    if (context != nullptr) stack.push(*context);
  });
}

CUresult cuCtxGetCurrent(CUcontext* handle) {
  return call_without_waiting(
      __func__, [&] { result(handle) = stack.top() == nullptr ? nullptr : stack.top()->handle; });
}

CUresult cuCtxGetDevice(CUdevice* device) {
  return call(__func__, [&] { result(device) = current_context().device; });
}

CUresult cuCtxGetStreamPriorityRange(int* least, int* greatest) {
  return call_in_context(__func__, [&](Context&) {
    if (least != nullptr) *least = 0;
    if (greatest != nullptr) *greatest = -5;
  });
}

CUresult cuCtxSynchronize() {
  return call_in_context(__func__, [&](Context& context) {
    for (const auto& stream : context.streams) forbid_if_captured(*stream);
    ++driver().counters.synchronizations;
    finish_all(context);
  });
}

CUresult cuCtxEnablePeerAccess(CUcontext handle, unsigned int /*flags*/) {
  return call_in_context(__func__, [&](Context& context) {
    const Context& peer = *Contexts::get(handle);
    if (peer.device == context.device) refuse(CUDA_ERROR_INVALID_DEVICE, "both contexts are on one device");
    if (!driver().machine.has_peer_access)
      refuse(CUDA_ERROR_PEER_ACCESS_UNSUPPORTED, "these GPUs cannot be peers");
    if (!context.peers.insert(&peer).second) answer(CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED);
  });
}
