// Collectives on CUDA tensors.
//
// NCCL's kernels wait for the other ranks without a limit, and with them any driver call that waits for the
// GPU. Only aborting the communicator from another thread ends that, so a watchdog does. What an aborted
// kernel leaves is garbage, and `finish` therefore waits on the host, so that no caller ever reads it.

#include <dlfcn.h>
#include <fmt/core.h>
#include <nccl.h>

#include <bit>
#include <cstring>

#include "distributed/transport.h"
#include "distributed/watchdog.h"
#include "kiln/creation.h"
#include "kiln/error.h"
#include "kiln/extension.h"

namespace kiln::distributed {
namespace {

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name that is being declared
#define KILN_NCCL_FUNCTION(name) decltype(&::name) name = reinterpret_cast<decltype(&::name)>(require(#name))
// NOLINTEND(bugprone-macro-parentheses)

struct Nccl {
  void* require(const char* name) const {
    if (void* address = dlsym(library, name)) return address;
    throw Error(fmt::format("libnccl.so.2 lacks {}; install NCCL 2.14 or later", name));
  }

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
  KILN_NCCL_FUNCTION(ncclGroupEnd);
  KILN_NCCL_FUNCTION(ncclGroupStart);
  KILN_NCCL_FUNCTION(ncclReduceScatter);
};

const Nccl& nccl() {
  static const Nccl functions;
  return functions;
}

bool is_error(ncclResult_t result) { return result != ncclSuccess && result != ncclInProgress; }

std::string describe(ncclResult_t result) {
  return fmt::format("NCCL failed: {} ({}){}", nccl().ncclGetErrorString(result),
                     nccl().ncclGetLastError(nullptr),
                     result == ncclInvalidUsage ? "; each rank needs a GPU of its own" : "");
}

void check(ncclResult_t result) {
  if (is_error(result)) throw Error(describe(result));
}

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

class NcclTransport final : public Transport {
 public:
  NcclTransport(int size, Device device, double timeout) : size_(size), stream_(device), timeout_(timeout) {}

  ~NcclTransport() override {
    if (!tensors_.empty()) abandon();
    try {
      // This rank's last messages may still be on their way.
      call([this](cudaStream_t) { check(nccl().ncclCommFinalize(communicator_)); });
      const std::lock_guard lock(mutex_);
      if (communicator_ != nullptr) nccl().ncclCommDestroy(std::exchange(communicator_, nullptr));
    } catch (const std::exception&) {
      abandon();
    }
  }

  void join(int rank, const NcclId& id) {
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    call([&](cudaStream_t) {
      check(nccl().ncclCommInitRankConfig(&communicator_, size_, std::bit_cast<ncclUniqueId>(id), rank,
                                          &config));
    });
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
    start_for_each(tensors, [&](const Tensor& tensor, cudaStream_t stream) {
      return nccl().ncclAllReduce(tensor.data_ptr(), tensor.data_ptr(), tensor.numel(), type_of(tensor),
                                  reduction_of(op), communicator_, stream);
    });
  }

  void start_broadcast(TensorList tensors, int source) override {
    start_for_each(tensors, [&](const Tensor& tensor, cudaStream_t stream) {
      return nccl().ncclBroadcast(tensor.data_ptr(), tensor.data_ptr(), bytes_of(tensor), ncclUint8, source,
                                  communicator_, stream);
    });
  }

  void start_all_gather(const Tensor& input, const Tensor& output) override {
    tensors_.push_back(output);
    start_for_each({input}, [&](const Tensor&, cudaStream_t stream) {
      return nccl().ncclAllGather(input.data_ptr(), output.data_ptr(), bytes_of(input), ncclUint8,
                                  communicator_, stream);
    });
  }

  void start_reduce_scatter(const Tensor& input, const Tensor& output, ReduceOp op) override {
    tensors_.push_back(output);
    start_for_each({input}, [&](const Tensor&, cudaStream_t stream) {
      return nccl().ncclReduceScatter(input.data_ptr(), output.data_ptr(), output.numel(), type_of(input),
                                      reduction_of(op), communicator_, stream);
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
  /// One NCCL group, which becomes few launches, and spares copying the tensors into one.
  template <class Enqueue>
  void start_for_each(TensorList tensors, const Enqueue& enqueue) {
    tensors_.insert(tensors_.end(), tensors.begin(), tensors.end());
    stream_.wait_stream(current_stream(device()));
    call([&](cudaStream_t stream) {
      check(nccl().ncclGroupStart());
      ncclResult_t result = ncclSuccess;
      for (const Tensor& tensor : tensors) {
        if (tensor.numel() != 0 && !is_error(result)) result = enqueue(tensor, stream);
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
      make_call(static_cast<cudaStream_t>(stream));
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
    inspect_status();
    if (deadline_->has_passed()) abort(timeout_message(timeout_, "the other ranks in NCCL"));
  }

  void abort(const std::string& cause) {
    if (failure_.empty()) failure_ = cause;
    if (communicator_ != nullptr) nccl().ncclCommAbort(std::exchange(communicator_, nullptr));
  }

  void throw_if_aborted() const {
    if (!failure_.empty()) throw Error(failure_);
  }

  const int size_;
  const Stream stream_;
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
