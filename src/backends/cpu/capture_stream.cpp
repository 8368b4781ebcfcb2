// A graph on the CPU: the recorded list, run in order.

#include "backends/capture_stream.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "backends/cpu/interface.h"
#include "backends/errors.h"

namespace kiln::backend::cpu {
namespace {

class CpuCaptureStream final : public CaptureStream {
 public:
  CpuCaptureStream() : CaptureStream(Device()) { fault_word_ = &fault_; }

  void replay() override {
    Stream& target = stream();
    for (const Step& step : steps()) {
      std::visit([&](const auto& work) { target.submit(within_thread_count(work)); }, step);
      if (fault_ != 0) throw_fault(std::exchange(fault_, 0));
    }
  }

  void fill_with_zeros(void* data, std::size_t bytes) override { std::memset(data, 0, bytes); }

 private:
  /// The count may have been lowered since the capture.
  static Launch within_thread_count(Launch launch) {
    if (launch.threads > 1) launch.threads = std::min(launch.threads, cpu_threads());
    return launch;
  }
  template <class Work>
  static const Work& within_thread_count(const Work& work) {
    return work;
  }

  std::uint32_t fault_ = 0;
};

}  // namespace

std::unique_ptr<CaptureStream> make_capture_stream() { return std::make_unique<CpuCaptureStream>(); }

}  // namespace kiln::backend::cpu
