#pragma once

#include <kiln/tensor.h>

#include <cstdint>
#include <random>

#include "generate/vocabulary.h"

namespace kiln::generate {

struct Sampling {
  /// At 0 the likeliest token is always taken.
  double temperature = 0;
  /// Only the likeliest tokens are drawn from: as few as have this much probability together.
  double top_p = 1;
  std::uint64_t seed = 0;
};

class Sampler {
 public:
  explicit Sampler(const Sampling& sampling);

  /// Takes one logit for each token.
  Token pick(const Tensor& logits);

 private:
  Sampling sampling_;
  std::mt19937_64 random_;
};

}  // namespace kiln::generate
