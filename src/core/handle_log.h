#pragma once

// What a step does with `Tensor` objects while it is captured. See Note [Watched handles].

#include <functional>
#include <unordered_map>
#include <unordered_set>

#include "core/handles.h"

namespace kiln {

struct HandleUse {
  enum class Origin : std::uint8_t {
    read,     // the step began by reading it, so another call would depend on what it holds then
    settled,  // the step began by assigning it, or by finding it undefined, which is a branch on the host
    made,     // the step constructed it
    aside,    // the step constructed or assigned it while the capture was paused, and has not read it yet
  };

  std::shared_ptr<HandleWatch> watch;
  Origin origin;
  /// What the first read found. The pointer is only compared.
  Placement found{};
  const TensorImpl* found_tensor = nullptr;
  /// Whether a replay depends on `found`. It is known once the log is closed.
  bool is_input = false;
  bool is_assigned = false;
  /// Whether it is from before the capture for certain.
  bool is_older = false;
  /// When the handle is a leaf's gradient: that leaf, and whether backward added to it.
  Tensor leaf{};
  bool is_accumulated = false;
};

class HandleLog {
 public:
  HandleLog();
  HandleLog(const HandleLog&) = delete;
  HandleLog& operator=(const HandleLog&) = delete;
  ~HandleLog();

  /// That of this thread's capture, paused or not; or null.
  static HandleLog* of_thread();

  // Each comes before the event.
  void note_read(const Tensor& handle);
  void note_assignment(const Tensor& handle);
  void note_made(const Tensor& handle);
  void note_made(const TensorImpl& tensor);
  /// `gradient` is the leaf's own handle. Unlike for other handles, it counts that it is undefined.
  void note_gradient(const Tensor& leaf, const Tensor& gradient, bool is_accumulated);
  void note_requires_grad_set(const TensorImpl& tensor) { flagged_.insert(&tensor); }

  /// Ends the log, given which storages the recorded work uses.
  void close(const std::function<bool(Storage&)>& is_used);
  /// Afterwards: the handles that live on, and the inputs whose handles the step destroyed.
  std::vector<HandleUse> take_uses();
  bool sets_requires_grad(const TensorImpl& tensor) const { return flagged_.contains(&tensor); }

 private:
  /// Null when nothing is known of the handle that is at this address now.
  HandleUse* find(const Tensor& handle);
  HandleUse& start(const Tensor& handle, HandleUse::Origin origin);
  HandleUse& start_with_read(const Tensor& handle);
  void retire(HandleUse& use);
  void release_storages();

  std::unordered_map<const Tensor*, HandleUse> uses_;
  std::vector<HandleUse> destroyed_;
  /// Each has a reference until the log is closed, so that its address passes to no other.
  std::vector<Storage*> found_storages_;
  /// Both are only compared.
  std::unordered_set<const TensorImpl*> made_;
  std::unordered_set<const TensorImpl*> flagged_;
  /// The log's own handles are left out of it.
  bool is_busy_ = false;
};

/// For a handle that the library holds for one backward pass, and which is no variable of the step's.
inline void exempt_from_capture(const Tensor& handle) {
  if (HandleLog* log = backend::any_capture() ? HandleLog::of_thread() : nullptr) log->note_made(handle);
}

}  // namespace kiln
