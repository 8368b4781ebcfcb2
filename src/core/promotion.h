#pragma once

#include <optional>

#include "kiln/dtype.h"

namespace kiln {

/// How much say an operand has in promotion. A lower one counts only when its category (bool, integer, float)
/// is above that of all the higher ones.
enum class Standing : std::uint8_t { number, zero_dim, dimensioned };

struct OperandType {
  DType dtype = float32;
  Standing standing = Standing::dimensioned;
};

/// The dtype that a Python number of this kind gives a new tensor.
constexpr DType default_dtype_for(DType number) { return number == float64 ? float32 : number; }

constexpr DType compute_dtype(DType dtype) { return dtype == float16 || dtype == bfloat16 ? float32 : dtype; }

constexpr DType float_or_default(DType dtype) { return is_floating_point(dtype) ? dtype : float32; }

/// PyTorch's promotion over any number of operands.
class Promoter {
 public:
  void add(OperandType operand) {
    const DType dtype =
        operand.standing == Standing::number ? default_dtype_for(operand.dtype) : operand.dtype;
    std::optional<DType>& seen = by_standing_[static_cast<int>(operand.standing)];
    seen = !seen || *seen == dtype ? dtype : promote_types(*seen, dtype);
  }

  /// At least one operand must have been added.
  DType result() const {
    std::optional<DType> result;
    for (const std::optional<DType>& higher : by_standing_) {
      if (higher && (!result || category(*higher) >= category(*result))) result = higher;
    }
    return result.value_or(float32);
  }

  static constexpr int category(DType dtype) {
    return is_floating_point(dtype) ? 2 : static_cast<int>(dtype != bool_);
  }

 private:
  std::optional<DType> by_standing_[3];
};

}  // namespace kiln
