#pragma once

// A step that is captured once and replayed many times. See docs/graphs.md.

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include "kiln/api.h"
#include "kiln/device.h"

namespace kiln {

struct GraphOptions {
  /// Where all of the step's work is; the default device if absent.
  std::optional<Device> device{};
};

/// The launches of one step: a CUDA graph on a GPU, and a list on the CPU. It owns the memory of the tensors
/// that the step makes, and keeps alive the others that it uses.
///
///     Tensor loss;
///     const Graph graph([&] { loss = train_step(inputs, labels); });
///     inputs.copy_(batch);
///     graph.replay();
class KILN_API Graph {
 public:
  /// Holds no step, as one that was moved from.
  Graph();
  /// Calls `step` once, and records this thread's operations instead of running them. The tensors that it
  /// leaves behind hold zeros until the first replay. If it throws, no recorded operation has run.
  explicit Graph(const std::function<void()>& step, const GraphOptions& options = {});
  Graph(Graph&& other) noexcept;
  Graph& operator=(Graph&& other) noexcept;
  /// Waits for the last replay.
  ~Graph();

  /// Runs the operations on this thread's current stream, on the memory that they had when captured. Replays
  /// of one graph never overlap.
  void replay() const;

  bool defined() const { return state_ != nullptr; }
  Device device() const;
  /// The kernels, copies and library calls in one replay.
  std::int64_t size() const;

 private:
  class State;

  State& state(const char* op) const;

  std::unique_ptr<State> state_;
};

/// Whether this thread's operations are being recorded.
KILN_API bool is_capturing();

/// While it lives, this thread's operations run at once and are left out of the graph: for state that a step
/// makes on first use. It does nothing outside a capture.
class KILN_API NoCaptureGuard {
 public:
  NoCaptureGuard();
  ~NoCaptureGuard();
  NoCaptureGuard(const NoCaptureGuard&) = delete;
  NoCaptureGuard& operator=(const NoCaptureGuard&) = delete;

 private:
  bool was_capturing_;
};

}  // namespace kiln
