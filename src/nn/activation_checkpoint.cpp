// The function records its nodes as usual, so backward takes the same way as without a checkpoint. Afterwards
// the nodes lose the tensors that the function made. The first that needs them calls the function again, and
// they are taken from the nodes of that call, in order.

#include "kiln/activation_checkpoint.h"

#include <algorithm>
#include <atomic>

#include "autograd/history.h"
#include "kiln/autocast.h"
#include "kiln/extension.h"
#include "kiln/layers.h"
#include "launch/steps/recording.h"
#include "nn/checkpointed_call.h"
#include "ops/creation/philox.h"

namespace kiln {
namespace nn {
namespace {

using autograd::Node;
using autograd::Saved;

constexpr std::string_view same_both_times = "it must do the same both times";

/// The memory from before the call that the function writes, such as running statistics.
class RewoundWrites {
 public:
  explicit RewoundWrites(const OuterStorages& storages) {
    for (const auto& entry : storages) {
      const OuterStorage& outer = entry.second;
      if (!outer.is_written) continue;
      present_.push_back({&outer, outer.elements.clone(), outer.storage->version()});
    }
  }

  /// During `work` it holds what the first call found. Afterwards it is as if `work` had not run.
  void around(const std::function<void()>& work) const {
    try {
      for (const Present& each : present_) {
        each.outer->elements.copy_(each.outer->before);
        each.outer->storage->restore_version(unused_version());
      }
      work();
    } catch (...) {
      restore();
      throw;
    }
    restore();
  }

 private:
  struct Present {
    const OuterStorage* outer;
    Tensor values;
    std::uint64_t version;
  };

  /// The versions that follow the present one will stand for other values, so no cache may learn them now.
  static std::uint64_t unused_version() {
    static constinit std::atomic<std::uint64_t> rewinds{0};
    return std::uint64_t{1} << 63 | ++rewinds << 24;
  }

  void restore() const {
    for (const Present& each : present_) {
      each.outer->elements.copy_(each.values);
      each.outer->storage->restore_version(each.version);
    }
  }

  std::vector<Present> present_;
};

/// Keeps a schedule from taking the first call's results for the second's.
class RecomputingGuard {
 public:
  RecomputingGuard() : recording_(launch::Recording::active()) {
    if (recording_ != nullptr) was_recomputing_ = std::exchange(recording_->is_recomputing, true);
  }
  ~RecomputingGuard() {
    if (recording_ != nullptr) recording_->is_recomputing = was_recomputing_;
  }
  RecomputingGuard(const RecomputingGuard&) = delete;
  RecomputingGuard& operator=(const RecomputingGuard&) = delete;

 private:
  launch::Recording* recording_;
  bool was_recomputing_ = false;
};

void check_unwritten(const OuterStorages& storages) {
  for (const auto& entry : storages) {
    const OuterStorage& outer = entry.second;
    if (outer.is_written || outer.storage->version() == outer.version) continue;
    fail(checkpointing_op,
         "a {} tensor of shape {} that the function uses has been modified in place since the forward pass, "
         "so backward cannot compute the same again",
         outer.dtype, outer.shape);
  }
}

/// Refuses a tensor in whose place the second call used another, as a variable that a loop assigns makes it.
/// Caches come and go between the calls, so one that is merely missing proves nothing; those of autocast look
/// like frozen weights of a half type.
void check_unreplaced(const OuterStorages& first, const OuterStorages& second) {
  for (const auto& [storage, old] : first) {
    if (second.contains(storage)) continue;
    if (!old.requires_grad && (old.dtype == float16 || old.dtype == bfloat16)) continue;
    for (const auto& [other, used] : second) {
      if (first.contains(other) || used.shape != old.shape || (!old.requires_grad && used.dtype != old.dtype))
        continue;
      fail(checkpointing_op,
           "a {} tensor of shape {} that the function uses has been replaced by another since the forward "
           "pass; {}",
           old.dtype, old.shape, same_both_times);
    }
  }
}

/// A tensor that only the first call fills would be read as it was before, since it has been rewound.
void check_same_writes(const OuterStorages& first, const OuterStorages& second) {
  for (const auto& [storage, old] : first) {
    const auto used = second.find(storage);
    if (used == second.end() || used->second.is_written == old.is_written) continue;
    fail(checkpointing_op, "the function wrote to a {} tensor of shape {} only {}; {}", old.dtype, old.shape,
         old.is_written ? "in the forward pass" : "when it was recomputed", same_both_times);
  }
}

class Checkpointed : public std::enable_shared_from_this<Checkpointed> {
 public:
  using Function = std::function<void(const std::vector<Tensor>&)>;

  Checkpointed(Function function, TensorList inputs) : function_(std::move(function)) {
    for (const Tensor& input : inputs) {
      const auto twin =
          std::find_if(inputs.begin(), inputs.end(), [&](const Tensor& each) { return each.is_same(input); });
      inputs_.push_back({autograd::needs_grad(input), static_cast<std::size_t>(twin - inputs.begin())});
    }
  }

  void run(const std::function<void()>& first, TensorList inputs) {
    // The inputs are kept by a node, so that an enclosing checkpoint can drop them like any that are saved.
    // Its derivative is the second call.
    const auto keeper = std::make_shared<Node>(checkpointing_op);
    for (const Tensor& input : inputs) keeper->saved.push_back(autograd::save(input));
    keeper->derivative = [self = shared_from_this()](const ops::Backward& backward) {
      self->recompute(backward);
      return ops::Gradients();
    };
    autograd::TapeObserver* enclosing = autograd::TapeObserver::active();
    if (enclosing != nullptr) enclosing->note_saved(keeper);
    {
      const ops::DrawScope drawing(draws_, false);
      CallTracer tracer(trace_, inputs, false, enclosing);
      first();
    }
    slots_.resize(trace_.nodes.size());
    for (std::size_t index = 0; index < slots_.size(); ++index) {
      if (const std::shared_ptr<Node> node = trace_.nodes[index].lock()) drop_saved(*node, index, keeper);
    }
  }

 private:
  struct Input {
    bool requires_grad;
    /// The first that is the same tensor, since a function may ask.
    std::size_t twin;
  };

  /// What one node has lost, by position among its saved tensors.
  struct Slot {
    std::vector<std::pair<std::size_t, autograd::Port>> dropped;
    /// All its saved tensors, from a second call until it has run.
    std::vector<Saved> recomputed;
  };

  void drop_saved(Node& node, std::size_t index, const std::shared_ptr<Node>& keeper) {
    for (std::size_t i = 0; i < node.saved.size(); ++i) {
      const TensorImpl* tensor = TensorImpl::of(node.saved[i].tensor);
      if (tensor == nullptr || trace_.outer.contains(tensor->storage)) continue;
      slots_[index].dropped.emplace_back(i, autograd::port_of(*tensor));
      node.saved[i] = {};
    }
    if (slots_[index].dropped.empty()) return;
    // The keeper owns this object.
    node.derivative = [this, keeper, index, &node,
                       own = std::move(node.derivative)](const ops::Backward& backward) {
      const std::lock_guard lock(mutex_);
      Slot& slot = slots_[index];
      if (slot.recomputed.empty()) keeper->derivative({*keeper, {}, {}});
      for (const auto& each : slot.dropped) node.saved[each.first] = std::move(slot.recomputed[each.first]);
      slot.recomputed.clear();
      ops::Gradients results = own(backward);
      for (const auto& each : slot.dropped) node.saved[each.first] = {};
      return results;
    };
  }

  std::vector<Tensor> inputs_again(const ops::Backward& backward) const {
    // They are no leaves, so that autocast keeps no casts of them. No gradient goes this way.
    const auto origin = std::make_shared<Node>(checkpointing_op);
    std::vector<Tensor> inputs;
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      const Tensor& saved = backward.saved(i);
      if (inputs_[i].twin != i || !saved.defined()) {
        inputs.push_back(saved.defined() ? inputs[inputs_[i].twin] : Tensor());
        continue;
      }
      TensorImpl& input = impl(inputs.emplace_back(alias(saved)));
      if (!inputs_[i].requires_grad) continue;
      autograd::set_history(input, {origin, static_cast<int>(origin->outputs.size())});
      origin->outputs.push_back(autograd::port_of(input));
    }
    return inputs;
  }

  void recompute(const ops::Backward& backward) {
    check_unwritten(trace_.outer);
    // To a graph of backward alone, the tensors that this object holds are variables, which must live on.
    if (Capture* capture = Capture::active(); capture != nullptr && capture != first_capture_)
      capture->conditions.emplace_back([self = shared_from_this()](const Capture&) {});
    const std::vector<Tensor> inputs = inputs_again(backward);
    CallTrace again;
    const RecomputingGuard recomputing;
    RewoundWrites(trace_.outer).around([&] {
      const GradModeGuard recording(true);
      const AutocastGuard autocast(autocast_);
      const ops::DrawScope drawing(draws_, true);
      CallTracer tracer(again, inputs, true, nullptr);
      function_(inputs);
      if (drawing.count() != draws_.size())
        fail(checkpointing_op,
             "the function drew random numbers {} times, and {} times when it was recomputed; {}",
             draws_.size(), drawing.count(), same_both_times);
    });
    check_unreplaced(trace_.outer, again.outer);
    check_same_writes(trace_.outer, again.outer);
    take_saved(again.saved);
  }

  void take_saved(std::vector<std::vector<Saved>>& saved) {
    if (saved.size() != slots_.size()) {
      fail(checkpointing_op,
           "{} of the function's operations saved tensors, and {} when it was recomputed; {}", slots_.size(),
           saved.size(), same_both_times);
    }
    for (std::size_t index = 0; index < slots_.size(); ++index) {
      for (const auto& [i, port] : slots_[index].dropped) {
        const TensorImpl* tensor = i < saved[index].size() ? TensorImpl::of(saved[index][i].tensor) : nullptr;
        if (tensor != nullptr && tensor->shape == port.shape && tensor->dtype == port.dtype &&
            tensor->device == port.device)
          continue;
        fail(checkpointing_op,
             "the function saved a {} tensor of shape {}, and none such when it was recomputed; {}",
             port.dtype, port.shape, same_both_times);
      }
    }
    for (std::size_t index = 0; index < slots_.size(); ++index) {
      const std::shared_ptr<Node> node = trace_.nodes[index].lock();
      if (node && !node->is_freed && !slots_[index].dropped.empty())
        slots_[index].recomputed = std::move(saved[index]);
    }
    // A backward may not reach every node.
    autograd::after_backward([weak = weak_from_this()] {
      const std::shared_ptr<Checkpointed> self = weak.lock();
      if (!self) return;
      const std::lock_guard lock(self->mutex_);
      for (Slot& slot : self->slots_) slot.recomputed.clear();
    });
  }

  Function function_;
  AutocastState autocast_ = AutocastState::current();
  /// Only compared.
  const Capture* first_capture_ = Capture::of_thread();
  std::vector<Input> inputs_;
  std::vector<ops::Draw> draws_;
  CallTrace trace_;
  /// One for each of the trace's nodes.
  std::vector<Slot> slots_;
  /// Threads may go back through one graph, and a derivative may run a backward of its own.
  std::recursive_mutex mutex_;
};

Tensor run_segment(const Sequential& layers, std::int64_t first, std::int64_t end, Tensor x) {
  for (std::int64_t i = first; i < end; ++i) x = layers[i](x);
  return x;
}

}  // namespace
}  // namespace nn

void detail::run_checkpointed(const std::function<void()>& first,
                              std::function<void(const std::vector<Tensor>&)> again, TensorList inputs) {
  if (!is_grad_enabled()) return first();
  std::make_shared<nn::Checkpointed>(std::move(again), inputs)->run(first, inputs);
}

Tensor checkpoint_sequential(const nn::Sequential& layers, std::int64_t segments, const Tensor& input) {
  const auto count = static_cast<std::int64_t>(layers.size());
  if (segments < 1 || segments > count)
    fail("checkpoint_sequential", "segments must be from 1 to the number of layers, {}, got {}", count,
         segments);
  const std::int64_t length = count / segments;
  const std::int64_t last = length * (segments - 1);
  Tensor x = input;
  for (std::int64_t first = 0; first < last; first += length) {
    x = checkpoint_activations(
        [&layers, first, length](const Tensor& given) {
          return nn::run_segment(layers, first, first + length, given);
        },
        x);
  }
  return nn::run_segment(layers, last, count, x);
}

}  // namespace kiln
