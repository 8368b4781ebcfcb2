// Copies on a GPU's stream. The driver would copy pageable memory in step with the host, so it goes through
// pinned pieces: the host fills or empties one while the GPU moves another.

#include <algorithm>
#include <cstring>
#include <deque>

#include "backends/cuda/interface.h"
#include "backends/cuda/stream.h"

namespace kiln::backend::cuda {
namespace {

constexpr std::size_t piece_bytes = std::size_t{4} << 20;
constexpr std::size_t pieces_in_flight = 3;

/// Pinned memory for one piece of a copy.
struct Piece {
  Piece(const Copy& whole, std::size_t offset)
      : offset(offset), bytes(std::min(piece_bytes, whole.bytes - offset)), memory(allocate_pinned(bytes)) {}
  Piece(const Piece&) = delete;
  Piece& operator=(const Piece&) = delete;
  ~Piece() { release(memory.block); }

  std::size_t offset;
  std::size_t bytes;
  Allocation memory;
  std::unique_ptr<Event> moved;
};

}  // namespace

void CudaStream::submit(const Copy& copy) {
  if (copy.bytes == 0) return;
  const ContextGuard guard(gpu_.context);
  if (copy.from_device.is_cuda() && copy.to_device.is_cuda()) {
    return copy.from_device == copy.to_device ? queue(copy) : copy_from_peer(copy);
  }
  if (copy.pinned) return queue(copy);
  refuse_in_hosts_capture("copy pageable memory");
  return copy.from_device.is_cpu() ? upload_pageable(copy) : download_pageable(copy);
}

void CudaStream::queue(const Copy& copy) {
  const Driver& api = driver();
  const CUdeviceptr to = device_pointer(copy.to);
  const CUdeviceptr from = device_pointer(copy.from);
  if (copy.from_device.is_cpu()) {
    check(api.cuMemcpyHtoDAsync(to, copy.from, copy.bytes, handle_), "copy to the GPU");
  } else if (copy.to_device.is_cpu()) {
    check(api.cuMemcpyDtoHAsync(copy.to, from, copy.bytes, handle_), "copy from the GPU");
  } else {
    check(api.cuMemcpyDtoDAsync(to, from, copy.bytes, handle_), "copy on the GPU");
  }
}

void CudaStream::copy_from_peer(const Copy& copy) {
  const int peer = copy.from_device.index();
  connect_peers(gpu_, gpu(peer));
  Stream& source = current_stream(peer);
  wait_for(*source.mark(false));
  check(driver().cuMemcpyPeerAsync(device_pointer(copy.to), gpu_.context, device_pointer(copy.from),
                                   gpu(peer).context, copy.bytes, handle_),
        "copy between GPUs");
  source.wait_for(*mark(false));
}

void CudaStream::upload_pageable(const Copy& copy) {
  // A copy of a few pieces never waits for the GPU. A longer one does, so that it pins little memory.
  const bool is_long = copy.bytes > 8 * piece_bytes;
  std::deque<std::unique_ptr<Event>> moved;
  for (std::size_t offset = 0; offset < copy.bytes; offset += piece_bytes) {
    if (moved.size() > pieces_in_flight) {
      moved.front()->wait();
      moved.pop_front();
    }
    const Piece piece(copy, offset);
    std::memcpy(piece.memory.data, static_cast<const char*>(copy.from) + offset, piece.bytes);
    mark_use(piece.memory.block, *this);
    queue({static_cast<char*>(copy.to) + offset, copy.to_device, piece.memory.data, copy.from_device,
           piece.bytes});
    if (is_long) moved.push_back(mark(false));
  }
}

void CudaStream::download_pageable(const Copy& copy) {
  std::deque<Piece> pieces;
  const auto deliver_oldest = [&] {
    const Piece& piece = pieces.front();
    std::memcpy(static_cast<char*>(copy.to) + piece.offset, piece.memory.data, piece.bytes);
    pieces.pop_front();
  };
  try {
    for (std::size_t offset = 0; offset < copy.bytes; offset += piece_bytes) {
      if (pieces.size() == pieces_in_flight) {
        pieces.front().moved->wait();
        deliver_oldest();
      }
      Piece& piece = pieces.emplace_back(copy, offset);
      queue({piece.memory.data, copy.to_device, static_cast<const char*>(copy.from) + offset,
             copy.from_device, piece.bytes});
      if (copy.bytes > pieces_in_flight * piece_bytes) piece.moved = mark(false);
    }
    synchronize();
  } catch (...) {
    for (const Piece& piece : pieces) mark_use(piece.memory.block, *this);
    throw;
  }
  while (!pieces.empty()) deliver_oldest();
}

}  // namespace kiln::backend::cuda
