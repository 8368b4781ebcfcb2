#include <numeric>
#include <random>

#include "core/errors.h"
#include "kiln/data_parallel.h"

namespace kiln::distributed {

DistributedSampler::DistributedSampler(std::int64_t samples, int rank, int ranks,
                                       const SamplerOptions& options)
    : samples_(samples), rank_(rank), ranks_(ranks), options_(options) {
  constexpr OpName op = "DistributedSampler";
  if (samples < 0) fail(op, "the number of samples must not be negative, got {}", samples);
  if (rank < 0 || rank >= ranks)
    fail(op, "the rank must be from 0 to ranks - 1, got rank {} of {}", rank, ranks);
}

std::int64_t DistributedSampler::size() const {
  return samples_ / ranks_ + (samples_ % ranks_ != 0 && !options_.drop_last ? 1 : 0);
}

std::vector<std::int64_t> DistributedSampler::indices(std::int64_t epoch) const {
  std::vector<std::int64_t> order(samples_);
  std::iota(order.begin(), order.end(), 0);
  if (options_.shuffle) {
    // The standard fixes the numbers of these two, but not what std::shuffle does with them.
    const auto round = static_cast<std::uint64_t>(epoch);
    std::seed_seq seeds{options_.seed, options_.seed >> 32, round, round >> 32};
    std::mt19937_64 random(seeds);
    for (std::size_t left = order.size(); left > 1; --left)
      std::swap(order[left - 1], order[random() % left]);
  }
  std::vector<std::int64_t> share(size());
  for (std::size_t i = 0; i < share.size(); ++i) share[i] = order[(i * ranks_ + rank_) % order.size()];
  return share;
}

}  // namespace kiln::distributed
