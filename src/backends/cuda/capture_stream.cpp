// A graph on a GPU: the recorded list, captured from a stream of its own into a CUDA graph.

#include "backends/capture_stream.h"

#include "backends/cuda/interface.h"
#include "backends/cuda/stream.h"
#include "kiln/error.h"

namespace kiln::backend::cuda {
namespace {

class CudaCaptureStream final : public CaptureStream {
 public:
  explicit CudaCaptureStream(Gpu& gpu)
      : CaptureStream(Device(DeviceType::cuda, gpu.index)), gpu_(gpu), fault_(borrow_fault_word(gpu)) {
    fault_word_ = fault_->on_device;
  }
  CudaCaptureStream(const CudaCaptureStream&) = delete;
  CudaCaptureStream& operator=(const CudaCaptureStream&) = delete;

  ~CudaCaptureStream() override {
    if (executable_ == nullptr) return;
    try {
      const ContextGuard guard(gpu_.context);
      guard.api.cuGraphExecDestroy(executable_);
    } catch (const Error&) {
      return;  // The driver is shutting down, and takes the graph with it.
    }
  }

  void finish() override {
    if (steps().empty()) return;
    const ContextGuard guard(gpu_.context);
    CUgraph graph = capture_steps();
    const CUresult result = guard.api.cuGraphInstantiateWithFlags(&executable_, graph, 0);
    guard.api.cuGraphDestroy(graph);
    check(result, "instantiate a graph");
    // Or the first replay would pay for it.
    check(guard.api.cuGraphUpload(executable_, native_stream()), "upload a graph");
  }

  void replay() override {
    if (executable_ == nullptr) return;
    const ContextGuard guard(gpu_.context);
    check(guard.api.cuGraphLaunch(executable_, native_stream()), "launch a graph");
    static_cast<CudaStream&>(current_stream(gpu_.index)).watch(fault_);
  }

  void fill_with_zeros(void* data, std::size_t bytes) override {
    const ContextGuard guard(gpu_.context);
    check(guard.api.cuMemsetD8Async(device_pointer(data), 0, bytes, native_stream()), "clear memory");
  }

 private:
  CUstream native_stream() const { return static_cast<CudaStream&>(current_stream(gpu_.index)).handle(); }

  CUgraph capture_steps() {
    const Driver& api = driver();
    const std::lock_guard lock(capture_mutex());
    if (gpu_.capture_stream == nullptr) gpu_.capture_stream = &new_stream(gpu_.index);
    Stream& stream = *gpu_.capture_stream;
    CUstream handle = static_cast<CudaStream&>(stream).handle();
    // Relaxed, since a vendor's library may allocate or load code in its first call. It binds no other
    // thread.
    check(api.cuStreamBeginCapture(handle, CU_STREAM_CAPTURE_MODE_RELAXED), "begin a capture");
    CUgraph graph = nullptr;
    try {
      for (const Step& step : steps()) std::visit([&](const auto& work) { stream.submit(work); }, step);
    } catch (...) {
      if (api.cuStreamEndCapture(handle, &graph) == CUDA_SUCCESS) api.cuGraphDestroy(graph);
      rethrow_as_error();
    }
    check(api.cuStreamEndCapture(handle, &graph), "capture a graph");
    return graph;
  }

  /// A library's refusal is not an exception that users know, and it is too late to fall back on a kernel.
  [[noreturn]] static void rethrow_as_error() {
    try {
      throw;
    } catch (const std::exception&) {
      throw;
    } catch (...) {
      throw Error("Graph: a vendor's library refused to be captured; turn it off, or run this step eagerly");
    }
  }

  Gpu& gpu_;
  std::shared_ptr<const FaultWord> fault_;
  CUgraphExec executable_ = nullptr;
};

}  // namespace

std::mutex& capture_mutex() {
  static auto* const mutex = new std::mutex;
  return *mutex;
}

std::unique_ptr<CaptureStream> make_capture_stream(int index) {
  return std::make_unique<CudaCaptureStream>(gpu(index));
}

}  // namespace kiln::backend::cuda
