#pragma once

#include "distributed/group_state.h"
#include "kiln/autograd.h"
#include "kiln/data_parallel.h"
#include "kiln/grad_scaler.h"

namespace kiln::distributed {

inline constexpr OpName wrapper_name = "DistributedDataParallel";

/// Whether a tensor travels in channels-last order. All others travel in row-major order.
inline bool travels_channels_last(const Tensor& tensor) {
  return tensor.dim() == 4 && !tensor.is_contiguous() && tensor.is_contiguous(channels_last);
}

/// Keeps a module's copies on all ranks alike: its buffers before a forward, and its gradients in a backward.
class Reducer {
 public:
  /// The ranks have been found to hold the same model, and no option is left out.
  Reducer(nn::Module& module, const ProcessGroup& group, const DataParallelOptions& options);
  ~Reducer();
  Reducer(const Reducer&) = delete;
  Reducer& operator=(const Reducer&) = delete;

  void prepare_forward();
  /// Follows the parameters that now require grad: some may have been frozen, thawed or replaced.
  void hook_parameters();
  /// Gives all ranks rank 0's values.
  void broadcast(const std::vector<Tensor>& tensors);

  /// The `NoSyncGuard`s that are alive.
  int pauses = 0;

 private:
  /// The state of one backward.
  struct Pass {
    /// For each parameter, whether its gradient is complete.
    std::vector<bool> is_ready;
    /// Whether the ranks have agreed on this pass, so that buckets can go.
    bool is_open = false;
    /// The parameters before `sent` are under way, and those from there to `gathered` fill the next bucket.
    std::size_t sent = 0;
    std::size_t gathered = 0;
    double gathered_bytes = 0;
    std::vector<Transport*> transports{};
    /// Gradients, each with the converted copy that travels for it.
    std::vector<std::pair<Tensor, Tensor>> staged{};
    /// The parameters that had no gradient on this rank.
    std::vector<std::size_t> missing{};
  };

  void on_gradient(std::size_t index);
  void open(Pass& pass);
  void send_ready_buckets(Pass& pass);
  void send_bucket(Pass& pass);
  void finish(Pass& pass);
  /// For the agreement: differs between ranks whose tensors differ in kind.
  std::string describe(std::string_view call, const std::vector<Tensor>& tensors) const;

  nn::Module& module_;
  const ProcessGroup handle_;
  GroupState& group_;
  const DataParallelOptions options_;
  const int number_;
  /// Averaging hands an overflow to every rank, but only in the gradients that it sends: not in those of
  /// parameters outside the module, nor under `no_sync`. So the ranks' scalers also compare their flags.
  const std::shared_ptr<const amp::GradScaler::Vote> vote_;
  bool buffers_are_due_ = true;

  /// Those that require grad, last first, which is roughly the order in which backward finishes them.
  std::vector<Tensor> parameters_;
  std::vector<HookHandle> hooks_;
  /// The running backward owns it, so one that ends in an exception leaves nothing behind.
  std::weak_ptr<Pass> pass_;
};

}  // namespace kiln::distributed
