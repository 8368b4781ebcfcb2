#pragma once

// What the layers above need of a device: memory, streams, and a way to load and launch code.

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string_view>

#include "jit/kernel_store.h"
#include "jit/target.h"
#include "kiln/device.h"

namespace kiln::backend {

/// A loaded kernel. It is never unloaded.
using Function = void*;

/// A CPU kernel does tasks [begin, end) of its launch.
using CpuKernel = void (*)(const std::uint64_t* arguments, std::int64_t begin, std::int64_t end);

struct Launch {
  Function function = nullptr;
  /// The kernel's one parameter: a struct of 8-byte fields.
  std::span<const std::uint64_t> arguments;

  // On the CPU: `tasks` are shared out in consecutive ranges over at most `threads` threads. With one, a
  // direct call.
  std::int64_t tasks = 1;
  int threads = 1;

  // On a GPU.
  std::array<std::uint32_t, 3> grid{1, 1, 1};
  std::array<std::uint32_t, 3> block{1, 1, 1};
  std::uint32_t shared_bytes = 0;
};

/// Bytes between any two devices, submitted to the GPU's stream; between two GPUs, the destination's, and
/// then ordered with the source's current stream too. Pageable host memory is free, or filled, when `submit`
/// returns.
struct Copy {
  void* to = nullptr;
  Device to_device;
  const void* from = nullptr;
  Device from_device;
  std::size_t bytes = 0;
  /// Whether the host's side is pinned. Such a copy is only queued.
  bool pinned = false;
};

/// A vendor library's work, given the native stream (null on the CPU) with the device's context current.
using Callback = std::function<void(void* native_stream)>;

/// A point in a stream's work.
class Event {
 public:
  virtual ~Event() = default;

  virtual bool reached() const = 0;
  virtual void wait() const = 0;
  /// Both events are timed and have been reached.
  virtual double milliseconds_until(const Event& end) const = 0;
};

/// An ordered queue of work on one device. The CPU's runs each piece at once. Streams live as long as the
/// process.
class Stream {
 public:
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;

  Device device() const { return device_; }
  /// Where kernels report a `jit::Fault`, as the device addresses it.
  std::uint32_t* fault_word() const { return fault_word_; }

  /// On the CPU a fault is thrown from here.
  virtual void submit(const Launch& launch) = 0;
  virtual void submit(const Copy& copy) = 0;
  virtual void submit(const Callback& call) = 0;
  /// Waits for the work so far, then throws and clears a fault.
  virtual void synchronize() = 0;

  virtual bool is_idle() { return true; }
  /// The end of the work so far.
  virtual std::unique_ptr<Event> mark(bool timed) = 0;
  /// Holds later work back until the event is reached.
  virtual void wait_for(const Event& event) { event.wait(); }
  /// The `CUstream`; null on the CPU.
  virtual void* native() const { return nullptr; }

 protected:
  explicit Stream(Device device) : device_(device) {}
  ~Stream() = default;

  Device device_;
  std::uint32_t* fault_word_ = nullptr;
};

/// This thread's stream on the device. Throws, saying what to install or set, when the device cannot be used.
Stream& current_stream(Device device);

/// What a kernel combines with its fault so that the error can name the operation.
std::uint32_t fault_tag(std::string_view operation);

struct DeviceInfo {
  jit::Target target;
  /// Streaming multiprocessors; unused on the CPU.
  int multiprocessors = 0;
};

const DeviceInfo& device_info(Device device);

/// The threads that a CPU kernel may use.
int cpu_threads();
/// The cores that the process may use, whatever the thread count is set to.
int cpu_cores();

Function load(Device device, const jit::KernelCode& code);

// Memory. Blocks are aligned to 64 bytes on the CPU and 512 on a GPU.

/// A block of a caching allocator.
struct Block;
/// A set of cached blocks kept apart from the rest, as a graph's are. Null stands for the device's own.
class Pool;

/// While the pool is held, its free blocks stay mapped, and serve only allocations that name it.
std::shared_ptr<Pool> make_pool(Device device);

struct Allocation {
  void* data = nullptr;
  Block* block = nullptr;
};

/// Memory on the stream's device, for work on that stream. Throws `OutOfMemoryError`. `bytes` is not 0.
Allocation allocate(std::size_t bytes, Stream& stream, Pool* pool = nullptr);
Allocation allocate_pinned(std::size_t bytes);
/// Notes that a GPU stream has work on the block, so that it is not reused before that work is done. Quick
/// when the stream is the block's own.
void mark_use(Block* block, Stream& stream);
void release(Block* block) noexcept;

/// Small CPU tensors share one heap allocation with their handle. These keep the statistics and the ceiling
/// true.
void count_inline_allocation(std::size_t bytes);
void count_inline_release(std::size_t bytes) noexcept;

/// Calls `done` once the work now queued on these GPU streams has finished: how foreign memory is given back.
void run_after_queued_work(std::span<Stream* const> streams, std::function<void()> done) noexcept;

}  // namespace kiln::backend
