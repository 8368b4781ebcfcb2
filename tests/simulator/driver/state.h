#pragma once

#include <cuda.h>

#include <bit>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <vector>

#include "control.h"
#include "violation.h"

namespace sim {

struct Stream;

/// The simulated hardware, from the KILN_SIM_ variables.
struct Machine {
  int architecture = 90;
  int multiprocessors = 2;
  int driver_version = CUDA_VERSION;
  bool has_peer_access = true;

  int max_shared_bytes() const;
  int max_threads_per_multiprocessor() const;
};

inline constexpr int default_shared_limit = 48 * 1024;
inline constexpr int registers_per_block = 64 * 1024;
inline constexpr std::array<uint32_t, 3> max_grid{0x7FFFFFFF, 65535, 65535};
inline constexpr std::array<uint32_t, 3> max_block{1024, 1024, 64};

struct Context {
  int device = 0;
  CUcontext handle = nullptr;
  bool alive = true;
  int retained = 0;
  CUresult fault = CUDA_SUCCESS;  ///< set by a kernel that fails; every later call returns it
  std::shared_ptr<Stream> legacy_stream;
  std::vector<std::shared_ptr<Stream>> streams;  ///< the others
  std::set<const Context*> peers;
};

struct Device {
  size_t memory_size = 0;
  size_t memory_used = 0;
  Context* primary = nullptr;
};

struct Driver {
  std::recursive_mutex mutex;
  bool initialized = false;
  bool forked = false;
  Machine machine;
  std::vector<Device> devices;
  KilnSimCounters counters{};
  bool count_sectors = false;
  bool quiet = false;
  int hazard_exit_code = 0;
  std::string last_violation;
  std::pair<std::string, CUfunction> replacement{};  ///< see kiln_sim_replace_kernels
  std::string last_kernel{};
  Context* running = nullptr;  ///< whose queued work is being run
  uintptr_t last_handle = 0x1000;
};

/// Never destroyed, since the product may call the driver from static destructors.
Driver& driver();

/// Hands out handles that are never reused, so that a stale one is always caught.
template <class Handle, class Object>
class Handles {
 public:
  static Handle add(std::shared_ptr<Object> object) {
    const auto handle = std::bit_cast<Handle>(driver().last_handle += 16);
    const std::lock_guard lock(mutex_);
    objects()[handle] = std::move(object);
    return handle;
  }

  static const std::shared_ptr<Object>& get(Handle handle) {
    const std::lock_guard lock(mutex_);
    const auto found = objects().find(handle);
    if (found == objects().end()) {
      refuse(std::is_same_v<Object, Context> ? CUDA_ERROR_INVALID_CONTEXT : CUDA_ERROR_INVALID_HANDLE,
             "{} is not a live handle of the expected kind", static_cast<const void*>(handle));
    }
    return found->second;
  }

  static void remove(Handle handle) {
    const std::shared_ptr<Object> last_owner = get(handle);
    const std::lock_guard lock(mutex_);
    objects().erase(handle);
  }

 private:
  static std::map<Handle, std::shared_ptr<Object>>& objects() {
    static auto& all = *new std::map<Handle, std::shared_ptr<Object>>;
    return all;
  }

  /// For the calls that do without the driver's lock.
  static inline std::mutex mutex_;
};

using Contexts = Handles<CUcontext, Context>;

void report(const std::string& text);

/// Answers with a code that is no fault of the caller's, such as "not ready".
[[noreturn]] inline void answer(CUresult code) { throw Violation(code, ""); }

/// Runs the body of an entry point under the driver's lock, and turns a violation into its code.
CUresult call(const char* name, const std::function<void()>& body);

/// The same for a call about the thread's own stack of contexts. As in the real driver, it does not wait for
/// another thread that waits for the GPU.
CUresult call_without_waiting(const char* name, const std::function<void()>& body);

/// The same for a call that needs a usable current context.
CUresult call_in_context(const char* name, const std::function<void(Context&)>& body);

Device& device_at(CUdevice ordinal);
Context& current_context();
void check_usable(const Context& context);

/// The place for a result.
template <class T>
T& result(T* pointer) {
  if (pointer == nullptr) refuse(CUDA_ERROR_INVALID_VALUE, "a null pointer for a result");
  return *pointer;
}

}  // namespace sim
