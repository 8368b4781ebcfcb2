// Collectives on CPU tensors.
//
// Note [Reducing in pieces]: a tensor is reduced where it lies, a piece at a time. Each rank receives one
// slice of the piece from all the others, combines them in rank order, and sends the result back. So the bits
// depend on no timing and on no choice of MPI's, nothing is copied into buckets, and what is received is
// still in the cache when it is added. MPI_Iallreduce would also do nothing between calls, and need a thread.
// Here the computing thread itself calls `advance`, which never waits, so no thread competes with it for a
// core.

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <deque>
#include <thread>

#include "distributed/host_reduce.h"
#include "distributed/mpi_requests.h"
#include "distributed/transport.h"
#include "kiln/creation.h"
#include "kiln/error.h"

namespace kiln::distributed {
namespace {

constexpr std::size_t piece_bytes = std::size_t{1} << 20;
/// The most that is being scattered at once, which also bounds the scratch memory.
constexpr std::size_t window_bytes = std::size_t{16} << 20;
/// A small tensor is reduced by few ranks, since a message costs more than adding this much.
constexpr std::size_t least_slice = 4096;
constexpr std::size_t broadcast_bytes = std::size_t{64} << 20;

// Messages with one tag arrive in order, and every rank takes the pieces through each stage in order.
enum Tag : int { text_tag, scatter_tag, gather_tag };

using Record = std::array<char, max_text + 1>;

std::span<std::byte> memory_of(const Tensor& tensor) {
  return {static_cast<std::byte*>(tensor.data_ptr()), bytes_of(tensor)};
}

/// What is left of `count` bytes from `offset` when they pass the end.
std::span<std::byte> clipped(std::span<std::byte> bytes, std::size_t offset, std::size_t count) {
  const std::span<std::byte> rest = bytes.subspan(std::min(offset, bytes.size()));
  return rest.first(std::min(count, rest.size()));
}

struct Piece {
  /// The part of the input that a rank reduces.
  std::span<std::byte> slice(int rank) const { return clipped(input, rank * stride, slice_bytes); }

  std::span<std::byte> input;
  std::size_t stride = 0;
  std::size_t slice_bytes = 0;
  DType dtype = float32;
  ReduceOp op = ReduceOp::sum;
  /// Where this rank's result goes when it is not shared. Null for in place, on all ranks.
  std::byte* result = nullptr;
  Tensor scratch{};
  Requests requests{};
};

/// All that MPI may still read or write.
struct Traffic {
  std::vector<Tensor> tensors;
  std::vector<Record> records;
  std::deque<Piece> waiting;
  std::deque<Piece> scattering;
  std::deque<Requests> ending;
};

std::string name_ranks(std::vector<int> ranks) {
  if (ranks.empty()) return "the other ranks";
  std::sort(ranks.begin(), ranks.end());
  ranks.erase(std::unique(ranks.begin(), ranks.end()), ranks.end());
  std::string text = ranks.size() == 1 ? "rank " : "ranks ";
  for (const int rank : ranks) text += fmt::format("{}{}", rank == ranks.front() ? "" : ", ", rank);
  return text;
}

/// Gives the core to whoever shares it, and stops burning it once the wait has proved long.
void pause(const Deadline& since_progress) {
  if (since_progress.elapsed() < 0.02) return std::this_thread::yield();
  std::this_thread::sleep_for(std::chrono::microseconds(100));
}

class MpiTransport final : public Transport {
 public:
  explicit MpiTransport(double timeout) : timeout_(timeout) {}

  ~MpiTransport() override {
    if (!traffic_->tensors.empty()) abandon();
    say_farewell();
  }

  /// The duplicate is never freed: a farewell that nobody read could reach the next user of its number.
  void join(MPI_Comm original) {
    check_mpi(mpi().MPI_Comm_rank(original, &rank_));
    check_mpi(mpi().MPI_Comm_size(original, &size_));
    // MPI may write the handle after a timeout, so it lies among the traffic.
    auto* duplicate = static_cast<MPI_Comm*>(
        traffic_->tensors.emplace_back(empty({sizeof(MPI_Comm)}, {.dtype = uint8, .device = Device()}))
            .data_ptr());
    check_mpi(
        mpi().MPI_Comm_idup(original, duplicate, traffic_->ending.emplace_back().add(Requests::everyone)));
    wait();
    communicator_ = *duplicate;
    traffic_->tensors.clear();
    check_mpi(mpi().MPI_Comm_set_errhandler(communicator_, mpi().errors_return));
    is_member_ = true;
  }

  int rank() const { return rank_; }
  int size() const { return size_; }
  Device device() const override { return {}; }
  DType reduced_as(DType dtype) const override {
    return dtype == float16 || dtype == bfloat16 ? float32 : dtype;
  }
  void set_timeout(double seconds) override {
    timeout_ = seconds;
    set_mpi_finalize_timeout(seconds);
  }

  std::vector<std::string> exchange(const std::string& text) override {
    if (!is_mpi_running()) throw Error("MPI has been finalised");
    std::vector<Record>& records = traffic_->records;
    records.assign(size_, Record{});
    text.copy(records[rank_].data(), max_text);
    // From each rank to each, where a gather would not tell which rank is missing.
    Requests& requests = traffic_->ending.emplace_back();
    for_each_peer([&](int peer) {
      requests.receive(std::as_writable_bytes(std::span(records[peer])), peer, text_tag, communicator_);
      requests.send(std::as_bytes(std::span(records[rank_])), peer, text_tag, communicator_);
    });
    wait();
    std::vector<std::string> texts;
    texts.reserve(records.size());
    for (const Record& record : records) texts.emplace_back(record.data());
    return texts;
  }

  void start_all_reduce(TensorList tensors, ReduceOp op) override {
    for (const Tensor& tensor : tensors) {
      const std::span<std::byte> all = keep(tensor);
      for (std::size_t offset = 0; offset < all.size(); offset += longest_slice() * size_) {
        const std::span<std::byte> input = clipped(all, offset, longest_slice() * size_);
        const std::size_t slice = ((input.size() - 1) / size_ / least_slice + 1) * least_slice;
        traffic_->waiting.push_back({input, slice, slice, tensor.dtype(), op});
      }
    }
  }

  void start_reduce_scatter(const Tensor& input, const Tensor& output, ReduceOp op) override {
    const std::span<std::byte> all = keep(input);
    const std::span<std::byte> own = keep(output);
    for (std::size_t offset = 0; offset < own.size(); offset += longest_slice()) {
      const std::span<std::byte> result = clipped(own, offset, longest_slice());
      traffic_->waiting.push_back(
          {all.subspan(offset), own.size(), result.size(), input.dtype(), op, result.data()});
    }
  }

  void start_broadcast(TensorList tensors, int source) override {
    for (const Tensor& tensor : tensors) broadcast(keep(tensor), source);
  }

  void start_all_gather(const Tensor& input, const Tensor& output) override {
    const std::span<std::byte> own = memory_of(input);
    const std::span<std::byte> all = keep(output);
    std::memcpy(&all[rank_ * own.size()], own.data(), own.size());
    for (int source = 0; source < size_; ++source)
      broadcast(all.subspan(source * own.size(), own.size()), source);
  }

  void advance() override {
    while (step()) continue;
  }

  void finish() override {
    wait();
    traffic_->tensors.clear();
  }

  void abandon() noexcept override {
    skip_mpi_finalize();
    say_farewell();
    // There is no taking a message back, so its memory must stay.
    static_cast<void>(std::exchange(traffic_, std::make_unique<Traffic>()).release());
  }

 private:
  template <class Visit>
  void for_each_peer(const Visit& visit) const {
    // Each rank starts with another, so that they do not all turn to one at once.
    for (int distance = 1; distance < size_; ++distance) visit((rank_ + distance) % size_);
  }

  std::size_t longest_slice() const {
    return std::max(piece_bytes / size_ / least_slice, std::size_t{16}) * least_slice;
  }

  std::span<std::byte> keep(const Tensor& tensor) {
    return memory_of(traffic_->tensors.emplace_back(tensor));
  }

  void broadcast(std::span<std::byte> bytes, int source) {
    for (std::size_t offset = 0; offset < bytes.size(); offset += broadcast_bytes)
      traffic_->ending.emplace_back().broadcast(clipped(bytes, offset, broadcast_bytes), source,
                                                communicator_);
  }

  std::span<std::byte> received_from(const Piece& piece, int peer) const {
    const std::size_t bytes = piece.slice(rank_).size();
    return memory_of(piece.scratch).subspan((peer > rank_ ? peer - 1 : peer) * bytes, bytes);
  }

  void scatter(Piece& piece) {
    const auto bytes = static_cast<std::int64_t>(piece.slice(rank_).size());
    piece.scratch = empty({size_ - 1, bytes}, {.dtype = uint8, .device = Device()});
    for_each_peer([&](int peer) {
      piece.requests.send(piece.slice(peer), peer, scatter_tag, communicator_);
      piece.requests.receive(received_from(piece, peer), peer, scatter_tag, communicator_);
    });
  }

  void reduce_and_gather(const Piece& piece) {
    const std::span<std::byte> own = piece.slice(rank_);
    std::vector<const std::byte*> parts(size_, own.data());
    for_each_peer([&](int peer) { parts[peer] = received_from(piece, peer).data(); });
    reduce_on_host(parts, piece.result != nullptr ? piece.result : own.data(), own.size(), piece.dtype,
                   piece.op);
    if (piece.result != nullptr) return;
    Requests& requests = traffic_->ending.emplace_back();
    for_each_peer([&](int peer) {
      requests.send(own, peer, gather_tag, communicator_);
      requests.receive(piece.slice(peer), peer, gather_tag, communicator_);
    });
  }

  /// Takes one piece a stage further; false if none can go on.
  bool step() {
    Traffic& traffic = *traffic_;
    if (!traffic.scattering.empty() && traffic.scattering.front().requests.are_done()) {
      reduce_and_gather(traffic.scattering.front());
      scattering_bytes_ -= traffic.scattering.front().slice_bytes * size_;
      traffic.scattering.pop_front();
    } else if (!traffic.waiting.empty() && scattering_bytes_ < window_bytes) {
      Piece& piece = traffic.scattering.emplace_back(std::move(traffic.waiting.front()));
      traffic.waiting.pop_front();
      scattering_bytes_ += piece.slice_bytes * size_;
      scatter(piece);
    } else if (!traffic.ending.empty() && traffic.ending.front().are_done()) {
      traffic.ending.pop_front();
    } else {
      return false;
    }
    return true;
  }

  void wait() {
    Traffic& traffic = *traffic_;
    Deadline deadline(timeout_);
    while (!traffic.waiting.empty() || !traffic.scattering.empty() || !traffic.ending.empty()) {
      if (step()) {
        deadline = Deadline(timeout_);
      } else if (deadline.has_passed()) {
        Requests& late =
            traffic.ending.empty() ? traffic.scattering.front().requests : traffic.ending.front();
        throw Error(timeout_message(timeout_, name_ranks(late.late_peers())));
      } else {
        pause(deadline);
      }
    }
  }

  void say_farewell() noexcept {
    if (!std::exchange(is_member_, false) || !is_mpi_running()) return;
    static constexpr Record record{farewell.front()};
    for_each_peer([&](int peer) {
      MPI_Request request{};
      if (mpi().MPI_Isend(record.data(), record.size(), mpi().byte, peer, text_tag, communicator_,
                          &request) == MPI_SUCCESS) {
        mpi().MPI_Request_free(&request);
      }
    });
  }

  double timeout_;
  MPI_Comm communicator_{};
  int rank_ = 0;
  int size_ = 1;
  bool is_member_ = false;
  std::unique_ptr<Traffic> traffic_ = std::make_unique<Traffic>();
  std::size_t scattering_bytes_ = 0;
};

MpiMember join(MPI_Comm communicator, double timeout) {
  auto transport = std::make_unique<MpiTransport>(timeout);
  transport->join(communicator);
  const int rank = transport->rank();
  const int size = transport->size();
  return {std::move(transport), rank, size};
}

}  // namespace

MpiMember join_mpi_world(double timeout) {
  start_mpi(timeout);
  return join(mpi().world, timeout);
}

MpiMember join_mpi_communicator(const void* communicator, std::size_t bytes, double timeout) {
  if (bytes != sizeof(MPI_Comm)) {
    throw Error(
        fmt::format("expected an MPI_Comm of the MPI that kiln was built with, which has {} bytes, got {}",
                    sizeof(MPI_Comm), bytes));
  }
  if (!is_mpi_running()) throw Error("MPI is not running; call MPI_Init first, or use ProcessGroup::world");
  MPI_Comm handle{};
  std::memcpy(&handle, communicator, bytes);
  if (handle == mpi().no_communicator) throw Error("the communicator is MPI_COMM_NULL");
  int has_two_sides = 0;
  check_mpi(mpi().MPI_Comm_test_inter(handle, &has_two_sides));
  if (has_two_sides != 0) throw Error("the communicator is an intercommunicator; merge it first");
  return join(handle, timeout);
}

}  // namespace kiln::distributed
