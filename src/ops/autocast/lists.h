#pragma once

#include "core/errors.h"

namespace kiln::ops::autocast {

/// What autocast does with an operation's float16, bfloat16 and float32 tensors.
enum class Rule : std::uint8_t {
  none,
  lower,   // they get the guard's dtype
  full,    // they become float32
  widest,  // they become float32 unless they have one dtype
  banned,
};

/// By the name that the operation's errors give, so an in-place form has `none`.
Rule rule_of(OpName op, DeviceType type);

inline bool is_listed(OpName op) {
  return rule_of(op, DeviceType::cpu) != Rule::none || rule_of(op, DeviceType::cuda) != Rule::none;
}

}  // namespace kiln::ops::autocast
