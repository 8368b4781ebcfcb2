#pragma once

#include <nccl.h>

#include <memory>

#include "meeting.h"

namespace sim::nccl {

enum class Kind : std::uint8_t { all_reduce, broadcast, all_gather, reduce_scatter };

/// One call, with NCCL's arguments.
struct Collective {
  Kind kind;
  const void* send;
  void* receive;
  std::size_t count;
  ncclDataType_t type;
  ncclRedOp_t op = ncclSum;
  int root = 0;
  cudaStream_t stream = nullptr;
  /// Its place in its group, and the group's length. Ranks must group their calls alike.
  std::size_t position = 0;
  std::size_t group_length = 1;
  std::shared_ptr<Meeting> meeting{};
};

/// 0 for a type that is not simulated.
std::size_t size_of(ncclDataType_t type);

/// Does the work when the stream reaches it. Returns null, or how the ranks' calls differ.
const char* run(const Collective& call);

}  // namespace sim::nccl
