// The names and descriptions of the codes that the simulator answers with.
#include <cuda.h>

#include <algorithm>
#include <array>

namespace {

struct Description {
  CUresult code;
  const char* name;
  const char* text;
};

#define KILN_SIM_ERROR(name, text) \
  Description { CUDA_ERROR_##name, "CUDA_ERROR_" #name, text }

constexpr std::array descriptions{
    Description{CUDA_SUCCESS, "CUDA_SUCCESS", "no error"},
    KILN_SIM_ERROR(INVALID_VALUE, "invalid argument"),
    KILN_SIM_ERROR(OUT_OF_MEMORY, "out of memory"),
    KILN_SIM_ERROR(NOT_INITIALIZED, "the driver is not initialised"),
    KILN_SIM_ERROR(DEINITIALIZED, "the driver is shutting down"),
    KILN_SIM_ERROR(NO_DEVICE, "no CUDA device was found"),
    KILN_SIM_ERROR(INVALID_DEVICE, "no such device"),
    KILN_SIM_ERROR(INVALID_IMAGE, "invalid kernel image"),
    KILN_SIM_ERROR(INVALID_CONTEXT, "invalid context"),
    KILN_SIM_ERROR(NO_BINARY_FOR_GPU, "the kernel image is for another architecture"),
    KILN_SIM_ERROR(INVALID_PTX, "invalid PTX"),
    KILN_SIM_ERROR(UNSUPPORTED_PTX_VERSION, "the PTX is newer than the driver"),
    KILN_SIM_ERROR(INVALID_HANDLE, "invalid handle"),
    KILN_SIM_ERROR(ILLEGAL_STATE, "not possible in the present state"),
    KILN_SIM_ERROR(NOT_FOUND, "no such symbol"),
    KILN_SIM_ERROR(NOT_READY, "queued work has not finished"),
    KILN_SIM_ERROR(ILLEGAL_ADDRESS, "illegal memory access"),
    KILN_SIM_ERROR(LAUNCH_OUT_OF_RESOURCES, "the launch needs too many registers"),
    KILN_SIM_ERROR(PEER_ACCESS_ALREADY_ENABLED, "peer access is already enabled"),
    KILN_SIM_ERROR(CONTEXT_IS_DESTROYED, "the context has been destroyed"),
    KILN_SIM_ERROR(ASSERT, "an assertion in a kernel failed"),
    KILN_SIM_ERROR(HOST_MEMORY_ALREADY_REGISTERED, "the host memory is already registered"),
    KILN_SIM_ERROR(MISALIGNED_ADDRESS, "misaligned address"),
    KILN_SIM_ERROR(INVALID_PC, "invalid program counter"),
    KILN_SIM_ERROR(LAUNCH_FAILED, "a kernel failed"),
    KILN_SIM_ERROR(NOT_PERMITTED, "not permitted"),
    KILN_SIM_ERROR(NOT_SUPPORTED, "not supported"),
    KILN_SIM_ERROR(STREAM_CAPTURE_UNSUPPORTED, "not permitted while a stream is captured"),
    KILN_SIM_ERROR(STREAM_CAPTURE_INVALIDATED, "an earlier error has ended the capture"),
    KILN_SIM_ERROR(STREAM_CAPTURE_MERGE, "two captures would be merged"),
    KILN_SIM_ERROR(STREAM_CAPTURE_UNMATCHED, "the capture began on another stream"),
    KILN_SIM_ERROR(STREAM_CAPTURE_UNJOINED, "a captured stream has not been joined"),
    KILN_SIM_ERROR(STREAM_CAPTURE_ISOLATION, "captured work would depend on uncaptured work"),
    KILN_SIM_ERROR(STREAM_CAPTURE_IMPLICIT, "the legacy stream would depend on a captured stream"),
    KILN_SIM_ERROR(CAPTURED_EVENT, "the event was last recorded in a capture"),
    KILN_SIM_ERROR(STREAM_CAPTURE_WRONG_THREAD, "the capture began on another thread"),
};

CUresult describe(CUresult code, const char* Description::*part, const char** out) {
  const auto* found = std::find_if(descriptions.begin(), descriptions.end(),
                                   [&](const Description& description) { return description.code == code; });
  *out = found == descriptions.end() ? nullptr : found->*part;
  return *out == nullptr ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

}  // namespace

CUresult cuGetErrorName(CUresult error, const char** name) {
  return describe(error, &Description::name, name);
}

CUresult cuGetErrorString(CUresult error, const char** text) {
  return describe(error, &Description::text, text);
}
