#pragma once

// What makes a replay stand for another call of the step. See Note [Watched handles].

#include <list>
#include <optional>

#include "core/capture.h"

namespace kiln::replay {

/// A `Tensor` object that a captured step read or assigned. All but `judge` need `HandleWatch::mutex`.
class Variable {
 public:
  /// A tensor that the step would use now in place of the one that was captured.
  struct Doubt {
    Variable* variable;
    Tensor present;
    /// Whether the tensor itself has changed, and not the variable.
    bool is_converted;
  };

  Variable(HandleUse use, const Capture& capture, bool runs_backward);
  Variable(const Variable&) = delete;
  Variable& operator=(const Variable&) = delete;

  /// Ends its part in what other graphs know of the handle.
  void leave();

  /// Throws if the variable is stale for certain, and lists what only the values can decide.
  void inspect(std::vector<Doubt>& doubts);
  /// Throws unless a replay on the captured tensor is as good as one on the present one.
  void judge(const Doubt& doubt);
  /// Leaves in the handle what the step would, and what it held in `displaced`.
  void assign(std::vector<Tensor>& displaced);
  /// After a replay's writes have been counted.
  void note_replayed();

 private:
  bool is_gradient() const { return use_.leaf.defined(); }
  /// What the handle would hold if no capture had run the step's C++.
  const Placement* before_captures(const Tensor& handle) const;
  bool is_also_captured(const Placement& present) const;
  void check_requires_grad() const;
  bool is_unchanged_copy(const Tensor& present);
  [[noreturn]] void refuse(const Doubt& doubt) const;

  HandleUse use_;
  /// Whether the step changes the variable that it read, and whether it writes to the tensor that it found.
  bool is_carried_ = false;
  bool is_written_ = false;
  /// Whether the step made what it left.
  bool is_result_ = false;
  bool has_replayed_ = false;
  bool was_destroyed_ = false;
  std::uint64_t version_ = 0;

  /// The tensor that the step left in the handle, which its owner can still convert, and its elements then.
  Tensor left_;
  Tensor left_elements_;
  Placement left_at_;
  /// Absent where the flag does not change what the step does.
  std::optional<bool> requires_grad_;

  /// The last tensor that was found to have the captured one's values, and the versions of both then.
  Tensor copy_;
  std::pair<std::uint64_t, std::uint64_t> copy_versions_;
};

/// All of one graph's.
class Variables {
 public:
  Variables() = default;
  Variables(const Variables&) = delete;
  Variables& operator=(const Variables&) = delete;
  ~Variables();

  void adopt(Capture& capture);
  /// Throws if the step would now do something else than the replay; else assigns the step's results.
  void prepare_replay();
  void note_replayed();

 private:
  std::list<Variable> all_;
};

}  // namespace kiln::replay
