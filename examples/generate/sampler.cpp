#include "generate/sampler.h"

#include <kiln/kiln.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <utility>

namespace kiln::generate {
namespace {

using Candidates = std::vector<std::pair<double, Token>>;

/// The tokens that may be drawn, each with its weight and that of all before it.
Candidates nucleus(const std::vector<float>& logits, double highest, const Sampling& sampling) {
  Candidates candidates;
  double total = 0;
  for (Token token = 0; token < std::ssize(logits); ++token) {
    const double weight = std::exp((logits[token] - highest) / sampling.temperature);
    if (weight > 0) candidates.emplace_back(weight, token);
    total += weight;
  }
  if (sampling.top_p < 1) {
    // Sorting a vocabulary takes as long as a small model's step. Those below this cannot add up to the tail.
    const double least = (1 - sampling.top_p) * total / static_cast<double>(logits.size() + 1);
    std::erase_if(candidates, [&](const auto& each) { return each.first < least; });
    std::stable_sort(candidates.begin(), candidates.end(),
                     [](const auto& a, const auto& b) { return a.first > b.first; });
  }
  double sum = 0;
  for (std::size_t i = 0; i < candidates.size(); ++i) {
    candidates[i].first = sum += candidates[i].first;
    if (sum >= sampling.top_p * total) candidates.resize(i + 1);
  }
  return candidates;
}

}  // namespace

Sampler::Sampler(const Sampling& sampling) : sampling_(sampling), random_(sampling.seed) {
  if (!std::isfinite(sampling.temperature) || sampling.temperature < 0)
    throw std::runtime_error("the temperature must be a number from 0 up");
  if (!(sampling.top_p > 0 && sampling.top_p <= 1))
    throw std::runtime_error("top-p must be above 0, and at most 1");
}

Token Sampler::pick(const Tensor& logits) {
  const auto likeliest = logits.argmax().item<Token>();
  // argmax finds a NaN if there is one.
  const auto highest = logits[likeliest].item<double>();
  if (!std::isfinite(highest))
    throw std::runtime_error("the model's logits are not finite; try a wider dtype");
  if (sampling_.temperature == 0) return likeliest;
  const Candidates candidates = nucleus(logits.to(float32).to_vector<float>(), highest, sampling_);
  // The standard's distributions differ between libraries, and a seed should not.
  const double drawn = std::ldexp(static_cast<double>(random_() >> 11), -53) * candidates.back().first;
  return std::partition_point(candidates.begin(), candidates.end() - 1,
                              [&](const auto& each) { return each.first <= drawn; })
      ->second;
}

}  // namespace kiln::generate
