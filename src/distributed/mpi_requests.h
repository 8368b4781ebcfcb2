#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "distributed/mpi_library.h"

namespace kiln::distributed {

/// Messages that are under way. They are bytes, at most 2 GiB of them, and an empty one is not sent.
class Requests {
 public:
  /// Stands for the peer of a collective.
  static constexpr int everyone = -1;

  void send(std::span<const std::byte> bytes, int peer, int tag, MPI_Comm communicator) {
    if (bytes.empty()) return;
    check_mpi(mpi().MPI_Isend(bytes.data(), length(bytes), mpi().byte, peer, tag, communicator, add(peer)));
  }

  void receive(std::span<std::byte> bytes, int peer, int tag, MPI_Comm communicator) {
    if (bytes.empty()) return;
    check_mpi(mpi().MPI_Irecv(bytes.data(), length(bytes), mpi().byte, peer, tag, communicator, add(peer)));
  }

  void broadcast(std::span<std::byte> bytes, int source, MPI_Comm communicator) {
    check_mpi(mpi().MPI_Ibcast(bytes.data(), length(bytes), mpi().byte, source, communicator, add(everyone)));
  }

  /// The place for the handle of a new request.
  MPI_Request* add(int peer) { return &open_.emplace_back(Request{{}, peer}).handle; }

  /// Lets MPI work, and forgets the requests that are done.
  bool are_done() {
    while (!open_.empty() && is_done(open_.back())) open_.pop_back();
    return open_.empty();
  }

  /// The peers that are being waited for; one may be there twice.
  std::vector<int> late_peers() {
    std::vector<int> peers;
    for (Request& request : open_) {
      if (!is_done(request) && request.peer != everyone) peers.push_back(request.peer);
    }
    return peers;
  }

 private:
  struct Request {
    MPI_Request handle;
    int peer;
  };

  static int length(std::span<const std::byte> bytes) { return static_cast<int>(bytes.size()); }

  static bool is_done(Request& request) {
    int done = 0;
    check_mpi(mpi().MPI_Test(&request.handle, &done, MPI_STATUS_IGNORE));
    return done != 0;
  }

  std::vector<Request> open_;
};

}  // namespace kiln::distributed
