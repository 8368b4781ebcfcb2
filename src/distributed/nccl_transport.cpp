// Collectives on CUDA tensors.
//
// NCCL's kernels wait for the other ranks without a limit, and with them any driver call that waits for the
// GPU. Only aborting the communicator from another thread ends that, so a watchdog does. What an aborted
// kernel leaves is garbage, and `finish` therefore waits on the host, so that no caller ever reads it.

#include <bit>
#include <cstring>
#include <future>

#include "distributed/nccl_library.h"
#include "distributed/transport.h"
#include "distributed/watchdog.h"
#include "kiln/creation.h"
#include "kiln/error.h"
#include "kiln/extension.h"

namespace kiln::distributed {
namespace {

ncclDataType_t type_of(const Tensor& tensor) {
  // In the order of `DType`. NCCL has no 16-bit integer.
  constexpr ncclDataType_t types[] = {ncclUint8, ncclUint8,   ncclInt8,     ncclNumTypes, ncclInt32,
                                      ncclInt64, ncclFloat16, ncclBfloat16, ncclFloat32,  ncclFloat64};
  return types[static_cast<int>(tensor.dtype())];
}

ncclRedOp_t reduction_of(ReduceOp op) {
  constexpr ncclRedOp_t reductions[] = {ncclSum, ncclAvg, ncclMin, ncclMax};
  return reductions[static_cast<int>(op)];
}

void start_joining(ncclComm_t* communicator, int rank, int size, const NcclId& id, bool is_blocking) {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = is_blocking ? 1 : 0;
  check(nccl().ncclCommInitRankConfig(communicator, size, std::bit_cast<ncclUniqueId>(id), rank, &config));
}

class NcclTransport final : public Transport {
 public:
  NcclTransport(int size, Device device, double timeout) : size_(size), stream_(device), timeout_(timeout) {
    with_native_stream(stream_, [this](void* /*stream*/) { context_ = ContextScope::current(); });
  }

  ~NcclTransport() override {
    if (!tensors_.empty()) abandon();
    try {
      // This rank's last messages may still be on their way.
      call([](ncclComm_t communicator, cudaStream_t) { check(nccl().ncclCommFinalize(communicator)); });
      const std::lock_guard lock(mutex_);
      const ContextScope scope(context_);
      if (communicator_ != nullptr) nccl().ncclCommDestroy(std::exchange(communicator_, nullptr));
    } catch (const std::exception&) {
      abandon();
    }
  }

  void join(int rank, const NcclId& id) {
    if (is_blocking_) return join_blocking(rank, id);
    call([&](ncclComm_t, cudaStream_t) { start_joining(&communicator_, rank, size_, id, false); });
    rest();
  }

  Device device() const override { return stream_.device(); }
  DType reduced_as(DType dtype) const override { return dtype == int16 ? int32 : dtype; }

  void set_timeout(double seconds) override {
    const std::lock_guard lock(mutex_);
    timeout_ = seconds;
  }

  std::vector<std::string> exchange(const std::string& text) override {
    // On its own stream, so that it need not wait for the rank's computing.
    const StreamGuard guard(stream_);
    constexpr std::int64_t length = max_text + 1;
    std::string record = text;
    record.resize(length);
    const Tensor all = empty({size_, length}, {.dtype = uint8, .device = device()});
    start_all_gather(tensor(record.data(), length, uint8, {.device = device()}), all);
    finish();
    const Tensor records = all.cpu();
    std::vector<std::string> texts;
    for (const Tensor& row : records.unbind()) {
      const auto* letters = static_cast<const char*>(row.data_ptr());
      texts.emplace_back(letters, strnlen(letters, max_text));
    }
    return texts;
  }

  void start_all_reduce(TensorList tensors, ReduceOp op) override {
    start_for_each(tensors, [&](const Tensor& tensor, ncclComm_t communicator, cudaStream_t stream) {
      return nccl().ncclAllReduce(tensor.data_ptr(), tensor.data_ptr(), tensor.numel(), type_of(tensor),
                                  reduction_of(op), communicator, stream);
    });
  }

  void start_broadcast(TensorList tensors, int source) override {
    start_for_each(tensors, [&](const Tensor& tensor, ncclComm_t communicator, cudaStream_t stream) {
      return nccl().ncclBroadcast(tensor.data_ptr(), tensor.data_ptr(), bytes_of(tensor), ncclUint8, source,
                                  communicator, stream);
    });
  }

  void start_all_gather(const Tensor& input, const Tensor& output) override {
    tensors_.push_back(output);
    start_for_each({input}, [&](const Tensor&, ncclComm_t communicator, cudaStream_t stream) {
      return nccl().ncclAllGather(input.data_ptr(), output.data_ptr(), bytes_of(input), ncclUint8,
                                  communicator, stream);
    });
  }

  void start_reduce_scatter(const Tensor& input, const Tensor& output, ReduceOp op) override {
    tensors_.push_back(output);
    start_for_each({input}, [&](const Tensor&, ncclComm_t communicator, cudaStream_t stream) {
      return nccl().ncclReduceScatter(input.data_ptr(), output.data_ptr(), output.numel(), type_of(input),
                                      reduction_of(op), communicator, stream);
    });
  }

  void finish() override {
    if (tensors_.empty()) return;
    stream_.synchronize();
    rest();
    tensors_.clear();
  }

  void abandon() noexcept override {
    const std::lock_guard lock(mutex_);
    abort("the group has been given up");
  }

 private:
  /// Until a blocking join returns there is no communicator to abort. So it has a thread of its own, which is
  /// left behind if the time runs out.
  void join_blocking(int rank, const NcclId& id) {
    std::packaged_task<ncclComm_t()> task([context = context_, rank, size = size_, id] {
      const ContextScope scope(context);
      ncclComm_t joined = nullptr;
      start_joining(&joined, rank, size, id, true);
      return joined;
    });
    std::future<ncclComm_t> joined = task.get_future();
    std::thread(std::move(task)).detach();
    const Deadline deadline(timeout_);
    while (joined.wait_for(std::chrono::milliseconds(50)) != std::future_status::ready) {
      if (deadline.has_passed()) throw Error(timeout_message(timeout_, "the other ranks in NCCL"));
    }
    const std::lock_guard lock(mutex_);
    communicator_ = joined.get();
  }

  /// One NCCL group, which becomes few launches, and spares copying the tensors into one.
  template <class Enqueue>
  void start_for_each(TensorList tensors, const Enqueue& enqueue) {
    tensors_.insert(tensors_.end(), tensors.begin(), tensors.end());
    stream_.wait_stream(current_stream(device()));
    call([&](ncclComm_t communicator, cudaStream_t stream) {
      check(nccl().ncclGroupStart());
      ncclResult_t result = ncclSuccess;
      for (const Tensor& tensor : tensors) {
        if (tensor.numel() != 0 && !is_error(result)) result = enqueue(tensor, communicator, stream);
      }
      const ncclResult_t ended = nccl().ncclGroupEnd();
      check(is_error(result) ? result : ended);
    });
  }

  /// Sets the watchdog, makes a call, and waits until NCCL has taken it in. Only then is its work on the
  /// stream.
  template <class Call>
  void call(const Call& make_call) {
    with_native_stream(stream_, [&](void* stream) {
      std::unique_lock lock(mutex_);
      throw_if_aborted();
      deadline_ = Deadline(timeout_);
      ncclComm_t communicator = communicator_;
      // A blocking call may wait for the other ranks, and only the watchdog can end that.
      if (is_blocking_) lock.unlock();
      try {
        make_call(communicator, static_cast<cudaStream_t>(stream));
      } catch (const Error&) {
        if (is_blocking_) lock.lock();
        throw_if_aborted();
        throw;
      }
      if (is_blocking_) lock.lock();
      throw_if_aborted();
      const Deadline spinning(0.01);
      while (status() == ncclInProgress) {
        lock.unlock();
        if (spinning.has_passed()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
        lock.lock();
        throw_if_aborted();
      }
      check(status());
    });
  }

  /// Takes the watchdog off, and throws what it found.
  void rest() {
    const std::lock_guard lock(mutex_);
    inspect_status();
    deadline_.reset();
    throw_if_aborted();
  }

  // The rest is called with the mutex held.

  ncclResult_t status() const {
    ncclResult_t state = ncclSuccess;
    const ncclResult_t asked = nccl().ncclCommGetAsyncError(communicator_, &state);
    return asked != ncclSuccess ? asked : state;
  }

  void inspect_status() {
    if (communicator_ == nullptr) return;
    if (const ncclResult_t state = status(); is_error(state)) abort(describe(state));
  }

  void inspect() {
    if (!deadline_) return;
    // An abort frees the communicator, which a blocking call may be about to use without the mutex.
    if (!is_blocking_) inspect_status();
    if (deadline_->has_passed()) abort(timeout_message(timeout_, "the other ranks in NCCL"));
  }

  void abort(const std::string& cause) {
    if (failure_.empty()) failure_ = cause;
    if (communicator_ == nullptr) return;
    const ContextScope scope(context_);
    nccl().ncclCommAbort(std::exchange(communicator_, nullptr));
  }

  void throw_if_aborted() const {
    if (!failure_.empty()) throw Error(failure_);
  }

  const int size_;
  const Stream stream_;
  const bool is_blocking_ = uses_blocking_nccl();
  void* context_ = nullptr;
  std::vector<Tensor> tensors_;

  /// Guards the members after it.
  std::mutex mutex_;
  double timeout_;
  ncclComm_t communicator_ = nullptr;
  /// Set while work is under way.
  std::optional<Deadline> deadline_;
  std::string failure_;
  Watchdog watchdog_{mutex_, [this] { inspect(); }};
};

}  // namespace

void open_nccl() { nccl(); }

NcclId new_nccl_id() {
  ncclUniqueId id;
  check(nccl().ncclGetUniqueId(&id));
  return std::bit_cast<NcclId>(id);
}

std::unique_ptr<Transport> join_nccl(int rank, int size, const NcclId& id, Device device, double timeout) {
  open_nccl();
  auto transport = std::make_unique<NcclTransport>(size, device, timeout);
  try {
    transport->join(rank, id);
  } catch (const Error&) {
    transport->abandon();
    throw;
  }
  return transport;
}

}  // namespace kiln::distributed
