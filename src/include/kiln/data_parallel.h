#pragma once

// Training one model on several ranks, each with its own part of every batch. This header belongs to the
// library kiln-distributed.
//
//     kiln::distributed::DistributedDataParallel ddp(net, group);
//     loss_of(ddp(x)).backward();  // the gradients are now the mean over the ranks
//     optimizer.step();

#include <concepts>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "kiln/checkpoint.h"
#include "kiln/distributed.h"
#include "kiln/module.h"
#include "kiln/optim.h"

namespace kiln::distributed {

class Reducer;

struct DataParallelOptions {
  /// Whether a forward starts by copying rank 0's buffers to the other ranks.
  bool broadcast_buffers = true;
  /// Gradients are sent as soon as this many megabytes of them are ready. When left out: 25 on a GPU, where
  /// each bucket costs a launch, and 1 on the CPU, where a gradient is best sent while it is in the cache.
  std::optional<double> bucket_cap_mb{};
};

/// The part of `DistributedDataParallel` that does not depend on the module's type.
class KILN_API DataParallelBase {
 public:
  /// While it lives, `backward` only adds to this rank's gradients. The next one after it averages the sums.
  class KILN_API NoSyncGuard {
   public:
    explicit NoSyncGuard(Reducer& reducer);
    ~NoSyncGuard();
    NoSyncGuard(const NoSyncGuard&) = delete;
    NoSyncGuard& operator=(const NoSyncGuard&) = delete;

   private:
    Reducer& reducer_;
  };

  DataParallelBase(const DataParallelBase&) = delete;
  DataParallelBase& operator=(const DataParallelBase&) = delete;

  [[nodiscard]] NoSyncGuard no_sync() const { return NoSyncGuard(*reducer_); }
  /// What `forward` does before it calls the module. Call it yourself before another of the module's
  /// functions.
  void prepare_forward() const;

 protected:
  DataParallelBase(nn::Module& module, const ProcessGroup& group, const DataParallelOptions& options);
  ~DataParallelBase();

 private:
  std::unique_ptr<Reducer> reducer_;
};

/// Gives every rank rank 0's parameters and buffers. Then, for as long as it lives, each `backward` leaves
/// the mean of the ranks' gradients. A parameter that only some ranks used counts as zero on the rest, and
/// one that none used gets no gradient. The module must outlive it, and stay where it is.
template <std::derived_from<nn::Module> Model>
class DistributedDataParallel : public DataParallelBase {
 public:
  DistributedDataParallel(Model& module, const ProcessGroup& group, const DataParallelOptions& options = {})
      : DataParallelBase(module, group, options), module_(module) {}

  Model& module() const { return module_; }

  template <class... Arguments>
  decltype(auto) forward(Arguments&&... arguments) const {
    prepare_forward();
    return module_.forward(std::forward<Arguments>(arguments)...);
  }
  template <class... Arguments>
  decltype(auto) operator()(Arguments&&... arguments) const {
    return forward(std::forward<Arguments>(arguments)...);
  }

 private:
  Model& module_;
};

struct SamplerOptions {
  bool shuffle = true;
  /// The same on all ranks.
  std::uint64_t seed = 0;
  /// Where the ranks do not divide the data set, leave out the last few samples instead of repeating the
  /// first.
  bool drop_last = false;
};

/// Gives every rank an equal share of a data set. Rank r takes positions r, r + ranks, ... of an order that
/// only the seed and the epoch decide, so batches that are joined hold the same samples at any world size.
class KILN_API DistributedSampler {
 public:
  DistributedSampler(std::int64_t samples, int rank, int ranks, const SamplerOptions& options = {});
  DistributedSampler(std::int64_t samples, const ProcessGroup& group, const SamplerOptions& options = {})
      : DistributedSampler(samples, group.rank(), group.size(), options) {}

  /// The length of each share.
  std::int64_t size() const;
  std::vector<std::int64_t> indices(std::int64_t epoch = 0) const;

 private:
  std::int64_t samples_;
  int rank_;
  int ranks_;
  SamplerOptions options_;
};

/// `nn::save_checkpoint` of rank 0's parts, with every rank's state of the default generator and of each
/// `Generator` among them. All ranks call it, and return when the file is whole. If it cannot be written, all
/// throw.
KILN_API void save_checkpoint(const ProcessGroup& group, const std::string& path,
                              const nn::CheckpointParts& parts, const NamedTensors& extra = {});
/// `nn::load_checkpoint` on all ranks, of a file that any number of ranks wrote. Only rank 0 needs to see it.
KILN_API NamedTensors load_checkpoint(const ProcessGroup& group, const std::string& path,
                                      const nn::CheckpointParts& parts,
                                      const nn::LoadCheckpointOptions& options = {});

// The same for the two parts "model" and "optimizer".
KILN_API void save_checkpoint(const ProcessGroup& group, const std::string& path, const nn::Module& model,
                              const optim::Optimizer& optimizer, const NamedTensors& extra = {});
KILN_API NamedTensors load_checkpoint(const ProcessGroup& group, const std::string& path, nn::Module& model,
                                      optim::Optimizer& optimizer);

}  // namespace kiln::distributed
