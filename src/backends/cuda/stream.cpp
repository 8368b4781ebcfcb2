#include "backends/cuda/stream.h"

#include <fmt/core.h>

#include <algorithm>

#include "backends/cuda/interface.h"
#include "backends/errors.h"
#include "backends/memory/deferred.h"

namespace kiln::backend::cuda {
namespace {

/// Null stands for the default stream.
thread_local std::array<Stream*, most_devices> current_streams{};

bool is_done(CUresult result, const char* action) {
  if (result != CUDA_ERROR_NOT_READY) check(result, action);
  return result == CUDA_SUCCESS;
}

std::uint32_t take_fault(const FaultWord& word) {
  if (__atomic_load_n(word.on_host, __ATOMIC_RELAXED) == 0) return 0;
  return __atomic_exchange_n(word.on_host, 0, __ATOMIC_RELAXED);
}

/// Handles are kept for reuse, so that a steady loop creates none.
class CudaEvent final : public Event {
 public:
  CudaEvent(Gpu& gpu, bool timed) : gpu_(gpu), spares_(gpu.spare_events[timed ? 1 : 0]) {
    const std::lock_guard lock(gpu_.events_mutex);
    if (spares_.empty()) {
      check(driver().cuEventCreate(&handle_, timed ? CU_EVENT_DEFAULT : CU_EVENT_DISABLE_TIMING),
            "make an event");
    } else {
      handle_ = spares_.back();
      spares_.pop_back();
    }
  }
  CudaEvent(const CudaEvent&) = delete;
  CudaEvent& operator=(const CudaEvent&) = delete;
  ~CudaEvent() override {
    const std::lock_guard lock(gpu_.events_mutex);
    spares_.push_back(handle_);
  }

  bool reached() const override {
    const ContextGuard guard(gpu_.context);
    return is_done(guard.api.cuEventQuery(handle_), "query an event");
  }

  void wait() const override {
    const ContextGuard guard(gpu_.context);
    check(guard.api.cuEventSynchronize(handle_), "wait for an event");
  }

  double milliseconds_until(const Event& end) const override {
    const ContextGuard guard(gpu_.context);
    float milliseconds = 0;
    check(guard.api.elapsed_time(&milliseconds, handle_, handle_of(end)), "time two events");
    return milliseconds;
  }

  static CUevent handle_of(const Event& event) { return static_cast<const CudaEvent&>(event).handle_; }

 private:
  Gpu& gpu_;
  std::vector<CUevent>& spares_;
  CUevent handle_ = nullptr;
};

void add_fault_words(Gpu& gpu) {
  constexpr std::size_t count = 1024;
  const ContextGuard guard(gpu.context);
  void* page = nullptr;
  CUdeviceptr mapped = 0;
  check(guard.api.cuMemHostAlloc(&page, count * sizeof(std::uint32_t), CU_MEMHOSTALLOC_DEVICEMAP),
        "make a stream");
  check(guard.api.cuMemHostGetDevicePointer(&mapped, page, 0), "make a stream");
  for (std::size_t i = 0; i < count; ++i) {
    gpu.spare_fault_words.push_back(
        {static_cast<std::uint32_t*>(page) + i, reinterpret_cast<std::uint32_t*>(mapped) + i});
  }
}

Stream& add_stream(Gpu& device, CUstream handle) {
  return *device.streams.emplace_back(new CudaStream(device, handle));
}

Stream& create_stream(Gpu& device) {
  const ContextGuard guard(device.context);
  CUstream handle = nullptr;
  check(guard.api.cuStreamCreate(&handle, CU_STREAM_NON_BLOCKING), "make a stream");
  return add_stream(device, handle);
}

}  // namespace

std::shared_ptr<const FaultWord> borrow_fault_word(Gpu& gpu) {
  FaultWord word;
  {
    const std::lock_guard lock(gpu.fault_words_mutex);
    if (gpu.spare_fault_words.empty()) add_fault_words(gpu);
    word = gpu.spare_fault_words.back();
    gpu.spare_fault_words.pop_back();
  }
  *word.on_host = 0;
  return {new FaultWord(word), [&gpu](const FaultWord* spare) {
            const std::unique_ptr<const FaultWord> owner(spare);
            const std::lock_guard lock(gpu.fault_words_mutex);
            gpu.spare_fault_words.push_back(*spare);
          }};
}

CudaStream::CudaStream(Gpu& gpu, CUstream handle)
    : Stream(Device(DeviceType::cuda, gpu.index)),
      gpu_(gpu),
      handle_(handle),
      fault_(borrow_fault_word(gpu)) {
  fault_word_ = fault_->on_device;
}

void* CudaStream::native() const {
  share_with_host();
  return handle_;
}

void CudaStream::refuse_in_hosts_capture(const char* action) const {
  if (!is_known_to_host_) return;
  const ContextGuard guard(gpu_.context);
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  check(guard.api.cuStreamIsCapturing(handle_, &status), action);
  if (status == CU_STREAM_CAPTURE_STATUS_NONE) return;
  throw Error(
      fmt::format("cuda: cannot {} while the application is capturing the stream, since kiln would reuse "
                  "memory that the graph "
                  "still needs; capture the step with kiln::Graph, or work only in place on tensors that "
                  "outlive the graph",
                  action));
}

void CudaStream::submit(const Launch& launch) {
  const ContextGuard guard(gpu_.context);
  auto* const function = static_cast<CUfunction>(launch.function);
  void* parameter = const_cast<std::uint64_t*>(launch.arguments.data());

  constexpr std::uint32_t shared_bytes_without_asking = 48 << 10;
  if (launch.shared_bytes > shared_bytes_without_asking) {
    check(guard.api.cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                       static_cast<int>(launch.shared_bytes)),
          "give a kernel so much shared memory");
  }
  check(guard.api.cuLaunchKernel(function, launch.grid[0], launch.grid[1], launch.grid[2], launch.block[0],
                                 launch.block[1], launch.block[2], launch.shared_bytes, handle_, &parameter,
                                 nullptr),
        "launch a kernel");
}

void CudaStream::submit(const Callback& call) {
  const ContextGuard guard(gpu_.context);
  call(handle_);
}

void CudaStream::watch(const std::shared_ptr<const FaultWord>& word) {
  const std::lock_guard lock(watched_mutex_);
  if (std::find(watched_.begin(), watched_.end(), word) == watched_.end()) watched_.push_back(word);
}

void CudaStream::synchronize() {
  // Taken first: a graph that another thread launches meanwhile may not have run when the wait ends.
  std::vector<std::shared_ptr<const FaultWord>> watched;
  {
    const std::lock_guard lock(watched_mutex_);
    watched.swap(watched_);
  }
  {
    const ContextGuard guard(gpu_.context);
    check(guard.api.cuStreamSynchronize(handle_), "wait for a stream");
  }
  run_finished_callbacks();
  std::uint32_t fault = take_fault(*fault_);
  for (const auto& word : watched) {
    const std::uint32_t another = take_fault(*word);
    if (fault == 0) fault = another;
  }
  if (fault != 0) throw_fault(fault);
}

bool CudaStream::is_idle() {
  const ContextGuard guard(gpu_.context);
  return is_done(guard.api.cuStreamQuery(handle_), "query a stream");
}

std::unique_ptr<Event> CudaStream::mark(bool timed) {
  refuse_in_hosts_capture("record an event");
  const ContextGuard guard(gpu_.context);
  auto event = std::make_unique<CudaEvent>(gpu_, timed);
  check(guard.api.cuEventRecord(CudaEvent::handle_of(*event), handle_), "record an event");
  return event;
}

void CudaStream::wait_for(const Event& event) {
  if (dynamic_cast<const CudaEvent*>(&event) == nullptr) return event.wait();
  const ContextGuard guard(gpu_.context);
  check(guard.api.cuStreamWaitEvent(handle_, CudaEvent::handle_of(event), 0), "make a stream wait");
}

void check_can_allocate(const Stream& stream) {
  if (const auto* own = dynamic_cast<const CudaStream*>(&stream))
    own->refuse_in_hosts_capture("allocate memory");
}

Stream& default_stream(int index) {
  Gpu& device = gpu(index);
  const std::lock_guard lock(device.streams_mutex);
  if (device.default_stream == nullptr) device.default_stream = &create_stream(device);
  return *device.default_stream;
}

Stream& new_stream(int index) {
  Gpu& device = gpu(index);
  const std::lock_guard lock(device.streams_mutex);
  return create_stream(device);
}

Stream& adopt_stream(int index, void* native) {
  Gpu& device = gpu(index);
  auto* const handle = static_cast<CUstream>(native);
  if (handle == CU_STREAM_PER_THREAD) {
    throw Error(
        "Stream::from_native: the per-thread stream is another queue in each thread; create a stream");
  }
  const ContextGuard guard(device.context);
  CUcontext owner = nullptr;
  check(guard.api.cuStreamGetCtx(handle, &owner), "use the caller's stream");
  if (owner != device.context) {
    throw Error(
        fmt::format("Stream::from_native: the stream is not in the primary context of cuda:{}", index));
  }
  const std::lock_guard lock(device.streams_mutex);
  const auto known = std::find_if(device.streams.begin(), device.streams.end(), [&](Stream* stream) {
    return static_cast<CudaStream*>(stream)->handle() == handle;
  });
  Stream& stream = known != device.streams.end() ? **known : add_stream(device, handle);
  static_cast<CudaStream&>(stream).share_with_host();
  return stream;
}

Stream& current_stream(int index) {
  if (index >= 0 && index < most_devices) {
    if (Stream* stream = current_streams[index]) return *stream;
  }
  Stream& stream = default_stream(index);
  set_current_stream(stream);
  return stream;
}

void set_current_stream(Stream& stream) noexcept { current_streams[stream.device().index()] = &stream; }

}  // namespace kiln::backend::cuda
