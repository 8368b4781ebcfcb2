#pragma once

// What one call of a checkpointed function does: the nodes that save tensors, and the memory from before the
// call that it uses.

#include <unordered_map>
#include <unordered_set>

#include "autograd/tape_observer.h"

namespace kiln::nn {

inline constexpr OpName checkpointing_op = "checkpoint_activations";

/// A storage from before the call that is no input's, such as a weight's.
struct OuterStorage {
  struct Release {
    void operator()(Storage* storage) const { storage->release(); }
  };

  std::unique_ptr<Storage, Release> storage;
  /// When the call first used it, and of the tensor through which it did.
  std::uint64_t version;
  Dims shape;
  DType dtype;
  bool requires_grad = false;
  bool is_written = false;
  /// If the first call writes to it: all its elements, and a copy of them from before.
  Tensor elements{};
  Tensor before{};
};

using OuterStorages = std::unordered_map<const Storage*, OuterStorage>;

struct CallTrace {
  /// In order. A nested checkpoint counts as one, which has saved its inputs.
  std::vector<std::weak_ptr<autograd::Node>> nodes;
  /// What each saved, for a call that is repeated.
  std::vector<std::vector<autograd::Saved>> saved;
  OuterStorages outer;
};

/// Fills in a trace while it lives.
class CallTracer final : public autograd::TapeObserver {
 public:
  /// `enclosing` hears of the memory that is used too. It may be null.
  CallTracer(CallTrace& trace, TensorList inputs, bool is_repeat, TapeObserver* enclosing);

  void note_read(const TensorImpl& tensor) override;
  void note_made(const Storage& storage) override;
  void note_saved(const std::shared_ptr<autograd::Node>& node) override;
  void note_write(OpName op, const Tensor& target, bool is_recorded) override;

 private:
  CallTrace& trace_;
  bool is_repeat_;
  TapeObserver* enclosing_;
  std::unordered_set<const Storage*> inputs_;
  /// Some are gone, but their addresses can pass to no storage from before the call.
  std::unordered_set<const Storage*> made_;
};

}  // namespace kiln::nn
