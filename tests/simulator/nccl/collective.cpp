#include "collective.h"

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstring>

#include "simulator/control.h"

namespace sim::nccl {
namespace {

/// Rounds after each step as the hardware does, and like it drops a NaN from a minimum or a maximum.
template <class T, class Wide>
void reduce_as(const Meeting& meeting, std::size_t offset, std::byte* result, std::size_t bytes,
               ncclRedOp_t op) {
  for (std::size_t at = 0; at < bytes; at += sizeof(T)) {
    T total{};
    for (int rank = 0; rank < meeting.size; ++rank) {
      T item{};
      std::memcpy(static_cast<void*>(&item), meeting.seat(rank).tray + offset + at, sizeof(T));
      if (op == ncclAvg) item = static_cast<T>(static_cast<Wide>(item) / meeting.size);
      const auto a = static_cast<Wide>(total);
      const auto b = static_cast<Wide>(item);
      const bool takes_item = rank == 0 || std::isnan(a) || (op == ncclMin ? b < a : b > a);
      if (rank != 0 && (op == ncclSum || op == ncclAvg)) {
        total = static_cast<T>(a + b);
      } else if (takes_item) {
        total = item;
      }
    }
    std::memcpy(result + at, static_cast<const void*>(&total), sizeof(T));
  }
}

auto reducer_for(ncclDataType_t type) {
  switch (type) {
    case ncclInt8:
      return reduce_as<std::int8_t, std::int8_t>;
    case ncclUint8:
      return reduce_as<std::uint8_t, int>;
    case ncclInt32:
      return reduce_as<std::int32_t, std::int64_t>;
    case ncclInt64:
      return reduce_as<std::int64_t, std::int64_t>;
    case ncclFloat16:
      return reduce_as<__half, float>;
    case ncclBfloat16:
      return reduce_as<__nv_bfloat16, float>;
    case ncclFloat32:
      return reduce_as<float, float>;
    default:
      return reduce_as<double, double>;
  }
}

std::byte* host_view(const void* address, std::size_t bytes) {
  return static_cast<std::byte*>(kiln_sim_host_view(reinterpret_cast<CUdeviceptr>(address), bytes));
}

const char* compare_calls(const Collective& call) {
  Meeting& meeting = *call.meeting;
  constexpr const char* names[] = {"ncclAllReduce", "ncclBroadcast", "ncclAllGather", "ncclReduceScatter"};
  std::snprintf(meeting.seat(meeting.rank).call, sizeof(Seat::call),
                "%s(count %zu, type %d, op %d, root %d), call %zu of %zu", names[static_cast<int>(call.kind)],
                call.count, call.type, call.op, call.root, call.position + 1, call.group_length);
  if (!meeting.meet()) return nullptr;
  thread_local std::string difference;
  difference.clear();
  for (int rank = 1; rank < meeting.size && difference.empty(); ++rank) {
    if (std::strcmp(meeting.seat(rank).call, meeting.seat(0).call) == 0) continue;
    difference = std::string("NCCL: mismatched calls: rank 0 is in ") + meeting.seat(0).call + " and rank " +
                 std::to_string(rank) + " in " + meeting.seat(rank).call;
  }
  meeting.meet();
  return difference.empty() ? nullptr : difference.c_str();
}

}  // namespace

std::size_t size_of(ncclDataType_t type) {
  if (type == ncclInt8 || type == ncclUint8) return 1;
  if (type == ncclFloat16 || type == ncclBfloat16) return 2;
  if (type == ncclInt32 || type == ncclFloat32) return 4;
  return type == ncclInt64 || type == ncclFloat64 ? 8 : 0;
}

const char* run(const Collective& call) {
  if (const char* difference = compare_calls(call)) return difference;
  Meeting& meeting = *call.meeting;
  const std::size_t bytes = call.count * size_of(call.type);
  const std::size_t sent_parts = call.kind == Kind::reduce_scatter ? meeting.size : 1;
  const std::size_t received_parts = call.kind == Kind::all_gather ? meeting.size : 1;
  if (bytes == 0) return nullptr;
  const std::byte* send = host_view(call.send, bytes * sent_parts);
  std::byte* receive = host_view(call.receive, bytes * received_parts);
  if (send == nullptr || receive == nullptr) return "NCCL: a buffer is not in this GPU's memory";

  const std::size_t step = tray_bytes / sent_parts / 8 * 8;
  for (std::size_t at = 0; at < bytes && !meeting.is_aborted; at += step) {
    const std::size_t length = std::min(step, bytes - at);
    for (std::size_t part = 0; part < sent_parts; ++part)
      std::memcpy(meeting.seat(meeting.rank).tray + part * step, send + part * bytes + at, length);
    if (!meeting.meet()) break;
    if (call.kind == Kind::broadcast) {
      std::memcpy(receive + at, meeting.seat(call.root).tray, length);
    } else if (call.kind == Kind::all_gather) {
      for (int rank = 0; rank < meeting.size; ++rank)
        std::memcpy(receive + rank * bytes + at, meeting.seat(rank).tray, length);
    } else {
      reducer_for(call.type)(meeting, sent_parts > 1 ? meeting.rank * step : 0, receive + at, length,
                             call.op);
    }
    meeting.meet();
  }
  // An aborted kernel ends without an error.
  if (meeting.is_aborted) std::memset(receive, 0xFF, bytes * received_parts);
  return nullptr;
}

}  // namespace sim::nccl
