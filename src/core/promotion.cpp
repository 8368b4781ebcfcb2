#include "core/promotion.h"

#include <algorithm>

namespace kiln {

DType promote_types(DType a, DType b) {
  // DType is ordered by what each can hold, but for two pairs of which neither holds the other.
  const auto [low, high] = std::minmax(a, b);
  if (low == uint8 && high == int8) return int16;
  if (low == float16 && high == bfloat16) return float32;
  return high;
}

bool can_cast(DType from, DType to) { return Promoter::category(from) <= Promoter::category(to); }

}  // namespace kiln
