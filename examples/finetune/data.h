#pragma once

// Labelled examples from a .safetensors file, and the batches that are cut from them.

#include <kiln/distributed.h>
#include <kiln/model.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace finetune {

struct Batch {
  /// In the order of the model's inputs.
  std::vector<kiln::Tensor> inputs;
  kiln::Tensor labels;
};

class Dataset {
 public:
  /// The file has a tensor for each of the model's inputs, and `labels`, all with a row for each example.
  /// Throws std::runtime_error if they do not fit the model.
  Dataset(const std::string& path, const kiln::Model& model);

  std::int64_t size() const { return all_.labels.size(0); }
  /// On the model's device. Texts lose the padding that all of them end with.
  Batch batch(std::span<const std::int64_t> rows) const;

 private:
  /// On the CPU, since a GPU may have no room.
  Batch all_;
  kiln::Device device_;
  /// The place of the input `attention_mask`, if the model takes texts of any length.
  std::optional<std::size_t> mask_;
};

/// One rank's part of a batch.
struct Share {
  std::vector<std::int64_t> rows;
  /// The factor for its mean loss that makes the mean over the ranks that of the whole batch.
  double weight = 1;
};

/// Deals every example once in each epoch, in batches whose sizes differ by at most one. No last batch of one
/// or two examples gets a whole step, and the batches are the same for any number of ranks.
class Dealer {
 public:
  /// No batch is larger than `batch`.
  Dealer(std::int64_t examples, std::int64_t batch, std::uint64_t seed,
         const kiln::distributed::ProcessGroup& group);

  std::int64_t steps_per_epoch() const { return steps_per_epoch_; }
  /// `step` counts from 0, through all epochs.
  Share share(std::int64_t step);

 private:
  std::int64_t examples_;
  std::int64_t steps_per_epoch_;
  std::uint64_t seed_;
  int rank_;
  int ranks_;
  std::int64_t epoch_ = -1;
  std::vector<std::int64_t> order_;
};

}  // namespace finetune
