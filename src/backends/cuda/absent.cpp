// The CUDA back end of a build without NVIDIA's headers.

#include "backends/capture_stream.h"
#include "backends/cuda/interface.h"
#include "kiln/error.h"

namespace kiln::backend::cuda {
namespace {

[[noreturn]] void refuse() { throw Error("cuda: " + driver_problem()); }

}  // namespace

std::string driver_problem() {
  return "this kiln was built without CUDA; install cuda.h and nvrtc.h and build it again";
}

int device_count() { return 0; }
const DeviceInfo& device_info(int /*index*/) { refuse(); }
std::string device_name(int /*index*/) { refuse(); }
Function load(int /*index*/, const jit::KernelCode& /*code*/) { refuse(); }
Stream& default_stream(int /*index*/) { refuse(); }
Stream& new_stream(int /*index*/) { refuse(); }
Stream& adopt_stream(int /*index*/, void* /*native*/) { refuse(); }
Stream& current_stream(int /*index*/) { refuse(); }
void set_current_stream(Stream& /*stream*/) noexcept {}
std::unique_ptr<CaptureStream> make_capture_stream(int /*index*/) { refuse(); }
Allocator& allocator(int /*index*/) { refuse(); }
void check_can_allocate(const Stream& /*stream*/) {}
void poison_if_asked(Stream& /*stream*/, const Block& /*block*/) {}
Allocator& pinned_allocator() { refuse(); }
std::vector<Allocator*> allocators_in_use() { return {}; }

}  // namespace kiln::backend::cuda
