#pragma once

// What a capture keeps of each launch, and what the passes of a schedule rewrite.

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/tensor_impl.h"
#include "launch/definition.h"
#include "templates/arguments/epilogue.h"

namespace kiln::launch {

inline constexpr int no_buffer = -1;

/// The memory of one storage.
struct Buffer {
  std::size_t bytes = 0;
  /// Set if the memory is there before the steps run, and always the same.
  Storage* storage = nullptr;
  /// Whether anything but the steps can see it. Otherwise it is a temporary.
  bool is_visible = false;
  /// Whether its values stay the same while the schedule lives.
  bool is_fixed = false;
};

/// One operand of a step.
struct Place {
  /// A table may be touched anywhere in its buffer; an input or an output only where its layout says.
  Role role = Role::input;
  DType dtype = float32;
  bool is_written = false;
  /// It stands for an undefined tensor.
  bool is_absent = false;
  /// None for a number, a counter and an empty tensor.
  int buffer = no_buffer;
  /// The first element's place in the buffer, a counter's first value, or a number's bytes.
  std::int64_t offset = 0;
  Dims shape{};
  Dims strides{};

  bool is_read() const { return role != Role::output; }
  /// Whether it has a value of its own at each position of a loop.
  bool moves() const { return role != Role::number && role != Role::table; }
};

/// A value inside a loop: a result of one of its parts or, with no part, one of its arguments.
struct Source {
  static constexpr int no_part = -1;

  int part = no_part;
  int index = 0;

  friend bool operator==(const Source&, const Source&) = default;
};

/// One of the kernels that a loop does the work of.
struct Part {
  const Definition* definition = nullptr;
  Signature signature{};
  std::vector<Source> arguments{};
  /// The `id` of the step that it was at first.
  int step = 0;
};

/// A map or a reduction. Each operand that moves has the loop's shape, with a stride of 0 where it repeats
/// and where the size is 1.
struct Loop {
  Dims shape{};
  std::optional<DimMask> reduced{};
  std::vector<Place> arguments{};
  std::vector<Place> outputs{};
  /// Each uses only those before it.
  std::vector<Part> parts{};
  /// One for each output.
  std::vector<Source> results{};
  /// Otherwise there is one part, whose operands are the loop's.
  bool is_joined = false;
  bool is_serial = false;
  bool has_slices = false;
  /// The kernel; see `name_kernel`.
  const Definition* definition = nullptr;
  Signature signature{};
};

/// What other work may do while a step runs.
enum class Reach : std::uint8_t {
  operands,  // it only reads and writes its operands
  faults,    // it may also report an error in the data
  anything,  // it may touch any memory that is visible outside the steps
};

/// A loop whose operands are in memory, for work that takes a prologue.
struct BoundLoop {
  const Loop& loop;
  /// One for each of the loop's arguments, undefined for a number, and then its outputs.
  std::span<const Tensor> tensors;
};

/// A launcher's call, or a template's launch, that can be made again on other tensors.
class Work {
 public:
  virtual ~Work() = default;

  virtual std::string name() const = 0;
  /// There is a tensor for each of the step's operands.
  virtual void run(std::span<const Tensor> tensors) const = 0;
  virtual Reach reach() const { return Reach::operands; }
  /// Equal for two that compute the same from the same operands; empty if that cannot be told.
  virtual std::string identity() const { return {}; }
  /// Multiplications and additions, where they rather than memory bound the time.
  virtual double operations(std::span<const Place> /*operands*/) const { return 0; }

  /// Whether the operand may have any strides that keep its last dimension dense, with the same results.
  virtual bool takes_any_strides(int /*operand*/) const { return false; }
  /// Whether the operand is a batch of images that may be contiguous or channels-last.
  virtual bool takes_either_format(int /*operand*/) const { return false; }

  /// The operand that an epilogue can work on, if any, and the columns of the matrix that it then is.
  struct Finished {
    int operand;
    std::int64_t columns;
  };
  virtual std::optional<Finished> finished(std::span<const Place> /*operands*/) const { return {}; }
  /// Returns false if it ran without the epilogue.
  virtual bool run_with_epilogue(std::span<const Tensor> tensors,
                                 const templates::Epilogue& /*epilogue*/) const {
    run(tensors);
    return false;
  }

  /// The same for the operand that a prologue can compute, which is then the loop's first output.
  virtual std::optional<Finished> begun(std::span<const Place> /*operands*/) const { return {}; }
  virtual void run_with_prologue(std::span<const Tensor> /*tensors*/, const BoundLoop& /*prologue*/) const {}
};

/// A loop, or work, or work with a loop that runs just before or after it. With neither it has been removed.
struct Step {
  std::optional<Loop> loop{};
  std::shared_ptr<const Work> work{};
  std::vector<Place> operands{};
  bool loop_is_prologue = false;
  Reach reach = Reach::operands;
  /// See `GeneralKernelsGuard`.
  bool is_general = false;
  /// Whether it computes something again on purpose, so that the first result need not be kept.
  bool is_recomputed = false;
  /// The same each time that one recording is scheduled.
  int id = 0;
  /// What the recording's `origin` was.
  const void* origin = nullptr;

  bool is_removed() const { return !loop && !work; }
  bool is_loop() const { return loop && !work; }
  /// Its work, if that is of this kind and has no loop; else null.
  template <class Kind>
  const Kind* bare() const {
    return loop ? nullptr : dynamic_cast<const Kind*>(work.get());
  }
};

/// Calls `visit` with each operand of the step that is in a buffer.
template <class SomeStep, class Visit>
void for_each_place(SomeStep& step, const Visit& visit) {
  const auto visit_all = [&](auto& places) {
    for (auto& place : places) {
      if (place.buffer != no_buffer) visit(place);
    }
  };
  visit_all(step.operands);
  if (!step.loop) return;
  visit_all(step.loop->arguments);
  visit_all(step.loop->outputs);
}

}  // namespace kiln::launch
