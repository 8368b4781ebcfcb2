#pragma once

// Note [Recording]: while a step is captured, its launches become a list of `Step`s, and the tensors that it
// makes get no memory. A schedule rewrites the list, and only then are kernels found and memory given out.
//
// A `Call` records itself. A launcher that chooses among kernels, or hands addresses to a library, records
// its own call instead, as `Work`, and is called again when the schedule runs.

#include <functional>
#include <unordered_map>

#include "core/capture.h"
#include "jit/variant.h"
#include "launch/steps/step.h"

namespace kiln::launch {

/// A tensor that work reads, or else writes. It may be undefined.
struct Given {
  Given(const Tensor& source, bool writes = false, bool reads = true)  // NOLINT(google-explicit-constructor)
      : tensor(&source), is_written(writes), is_read(reads) {}

  const Tensor* tensor;
  bool is_written;
  bool is_read;
};

/// All of it is written, and none read.
inline Given written(const Tensor& tensor) { return {tensor, true, false}; }
inline Given updated(const Tensor& tensor) { return {tensor, true, true}; }

struct NeededKernel {
  const Definition* definition;
  Signature signature;
  jit::Variant variant;
  /// What the recording's `origin` was.
  const void* origin;
};

class Recording final : public Recorder {
 public:
  /// A rehearsal keeps no steps and launches nothing. It only lists the kernels that are not loaded.
  explicit Recording(Device on, bool is_rehearsal = false) : device(on), is_rehearsal_(is_rehearsal) {}

  /// That of this thread's capture, unless it is paused; or null.
  static Recording* active() {
    const Capture* capture = Capture::active();
    return capture != nullptr ? static_cast<Recording*>(capture->recorder()) : nullptr;
  }
  /// The same, if it keeps steps. This is what a launcher asks.
  static Recording* keeping() {
    Recording* recording = active();
    return recording != nullptr && recording->keeps_steps() ? recording : nullptr;
  }

  bool keeps_steps() const { return !is_rehearsal_; }

  void* stand_in_address(std::size_t bytes) override;
  void note_held(const void* stand_in, void* memory) override;

  int buffer_of(Storage& storage);
  Place place_of(const Tensor& tensor);
  /// A tensor on the place, with which to record further steps.
  Tensor tensor_at(const Place& place) const;
  /// Makes a buffer of that memory, which the recording keeps alive.
  void set_memory(int buffer, const Tensor& memory);
  /// The same for every storage. Until then it is the capture that does.
  void hold_storages();
  /// Whether a step writes to a buffer that shares its memory with another, as borrowed ones can.
  bool has_written_aliases() const;

  void add(Step step);
  void add(std::shared_ptr<const Work> work, std::span<const Given> tensors);
  void note_kernel(const Definition& definition, const Signature& signature, const jit::Variant& variant);

  Device device;
  std::vector<Buffer> buffers;
  std::vector<Step> steps;
  std::vector<NeededKernel> needed_kernels;
  /// What the steps that follow come from, such as a model's node.
  const void* origin = nullptr;
  /// What the steps that follow get as `is_recomputed`.
  bool is_recomputing = false;

 private:
  bool is_rehearsal_;
  int steps_made_ = 0;
  std::unordered_map<const Storage*, int> outside_;
  std::vector<Tensor> kept_;
};

/// A tensor on a storage, whose place starts `start` bytes into it. With no buffer the storage is not used.
Tensor tensor_on(Storage* storage, std::int64_t start, const Place& place, Device device);
/// A tensor of all the storage's bytes, which keeps it alive.
Tensor hold(Storage& storage);

/// Records `run` for later and returns true, if this thread is recording steps. The passes leave such work as
/// it is.
bool defer(std::string_view name, List<Given> tensors, std::function<void(std::span<const Tensor>)> run,
           Reach reach = Reach::operands);

}  // namespace kiln::launch
