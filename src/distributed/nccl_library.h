#pragma once

// NCCL's functions, opened on first use.

#include <nccl.h>

#include <string>

#include "kiln/extension.h"

namespace kiln::distributed {

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name that is being declared
#define KILN_NCCL_FUNCTION(name) decltype(&::name) name = reinterpret_cast<decltype(&::name)>(require(#name))
// NOLINTEND(bugprone-macro-parentheses)

struct Nccl {
  void* require(const char* name) const;

  void* library = open_cuda_library("libnccl.so.2");

  KILN_NCCL_FUNCTION(ncclAllGather);
  KILN_NCCL_FUNCTION(ncclAllReduce);
  KILN_NCCL_FUNCTION(ncclBroadcast);
  KILN_NCCL_FUNCTION(ncclCommAbort);
  KILN_NCCL_FUNCTION(ncclCommDestroy);
  KILN_NCCL_FUNCTION(ncclCommFinalize);
  KILN_NCCL_FUNCTION(ncclCommGetAsyncError);
  KILN_NCCL_FUNCTION(ncclCommInitRankConfig);
  KILN_NCCL_FUNCTION(ncclGetErrorString);
  KILN_NCCL_FUNCTION(ncclGetLastError);
  KILN_NCCL_FUNCTION(ncclGetUniqueId);
  KILN_NCCL_FUNCTION(ncclGetVersion);
  KILN_NCCL_FUNCTION(ncclGroupEnd);
  KILN_NCCL_FUNCTION(ncclGroupStart);
  KILN_NCCL_FUNCTION(ncclReduceScatter);
};

const Nccl& nccl();

inline bool is_error(ncclResult_t result) { return result != ncclSuccess && result != ncclInProgress; }
std::string describe(ncclResult_t result);
void check(ncclResult_t result);

/// Whether communicators are to be blocking ones: KILN_NCCL_BLOCKING, or else what suits the version.
bool uses_blocking_nccl();

/// Makes a context current while it lives. Unlike `with_native_stream` it never throws and never waits, so
/// it serves a destructor, and a watchdog while another thread is stuck in the driver.
class ContextScope {
 public:
  /// The calling thread's.
  static void* current();

  explicit ContextScope(void* context) noexcept;
  ~ContextScope();
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;

 private:
  bool is_pushed_;
};

}  // namespace kiln::distributed
