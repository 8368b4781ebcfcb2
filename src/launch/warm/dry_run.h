#pragma once

// Note [Dry runs]: finding out which kernels some work needs, without doing it. The work runs as usual on the
// CPU, and notes its kernels, but every kernel is one that does nothing. So nothing is compiled, memory is
// never touched, and what the host reads of a result is a guess.

#include <atomic>
#include <optional>

#include "jit/target.h"
#include "kiln/scalar.h"
#include "launch/trace.h"

namespace kiln::launch {

struct Notebook;

struct DryRunOptions {
  /// Null for the manifest that is being recorded.
  Notebook* notebook = nullptr;
  /// If set, schedules are made as for this platform, and the notes are for it alone.
  std::optional<jit::Platform> platform{};
  bool notes_variants = true;
  bool notes_shapes = false;
  /// The value of each element that the host reads.
  std::int64_t guess = 0;
};

/// This thread's work is dry while one lives. Its results must not outlive it.
class DryRun {
 public:
  explicit DryRun(const DryRunOptions& options);
  ~DryRun();
  DryRun(const DryRun&) = delete;
  DryRun& operator=(const DryRun&) = delete;

  /// This thread's innermost, or null. It costs one load while no thread has any.
  static DryRun* active() { return count.load(std::memory_order_relaxed) != 0 ? of_thread() : nullptr; }
  /// Whether this thread has one that stands in for a GPU.
  static bool is_for_gpu() {
    return active() != nullptr && active()->options_.platform == jit::Platform::cuda;
  }
  static const Kernel& idle_kernel();

  const DryRunOptions& options() const { return options_; }
  Scalar guess(DType dtype);
  /// Whether the work has read anything, and so might go another way with another guess.
  bool has_guessed() const { return has_guessed_; }

 private:
  static DryRun* of_thread();

  static std::atomic<int> count;
  DryRunOptions options_;
  DryRun* outer_;
  ThreadOptions outer_options_;
  bool has_guessed_ = false;
};

}  // namespace kiln::launch
