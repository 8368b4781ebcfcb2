#pragma once

// Fashion-MNIST's files: 28x28 grey pictures of ten kinds of clothes.

#include <cstdint>
#include <string>

#include "kiln/tensor.h"

namespace fashion {

inline constexpr std::int64_t side = 28;
inline constexpr std::int64_t classes = 10;

struct Examples {
  std::int64_t size() const { return labels.size(0); }

  /// uint8 [N, 1, side, side].
  kiln::Tensor images;
  /// int64 [N].
  kiln::Tensor labels;
};

/// Reads the part "train" or "t10k" to the default device. The files may be unpacked or gzipped. Throws
/// std::runtime_error.
Examples read_examples(const std::string& folder, const std::string& part);

}  // namespace fashion
