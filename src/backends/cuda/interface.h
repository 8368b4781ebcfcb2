#pragma once

// What the CUDA back end offers the rest of backends/, in none of NVIDIA's types. A function that takes a
// GPU's index throws, saying what to install or set, when that GPU cannot be used.

#include <string>
#include <vector>

#include "backends/backend.h"

namespace kiln::backend {
class Allocator;
class CaptureStream;
}  // namespace kiln::backend

namespace kiln::backend::cuda {

/// Why the driver offers no GPU; empty when it offers one.
std::string driver_problem();
int device_count();

const DeviceInfo& device_info(int index);
std::string device_name(int index);
Function load(int index, const jit::KernelCode& code);

Stream& default_stream(int index);
Stream& new_stream(int index);
/// The same object each time for one handle.
Stream& adopt_stream(int index, void* native);
Stream& current_stream(int index);
void set_current_stream(Stream& stream) noexcept;
std::unique_ptr<CaptureStream> make_capture_stream(int index);

Allocator& allocator(int index);
/// Throws if the host application is capturing the stream.
void check_can_allocate(const Stream& stream);
/// With KILN_POISON=1, fills a block that was just handed out with NaNs, so that a read before a write shows.
void poison_if_asked(Stream& stream, const Block& block);
Allocator& pinned_allocator();
/// Those that exist already; it does not start the driver.
std::vector<Allocator*> allocators_in_use();

}  // namespace kiln::backend::cuda
