#pragma once

// PyTorch's other names for elementwise operations.

#include <string_view>

namespace kiln::table {

struct Synonym {
  std::string_view name;
  std::string_view meaning;
};

// clang-format off
inline constexpr Synonym elementwise_synonyms[] = {
    {"absolute", "abs"}, {"negative", "neg"}, {"sgn", "sign"}, {"fix", "trunc"}, {"clip", "clamp"},
    {"arccos", "acos"}, {"arcsin", "asin"}, {"arctan", "atan"}, {"arctan2", "atan2"},
    {"arccosh", "acosh"}, {"arcsinh", "asinh"}, {"arctanh", "atanh"},
    {"subtract", "sub"}, {"multiply", "mul"}, {"divide", "div"}, {"true_divide", "div"},
    {"not_equal", "ne"}, {"less", "lt"}, {"less_equal", "le"}, {"greater", "gt"}, {"greater_equal", "ge"},
    // Only ATen has the rest.
    {"special_erf", "erf"}, {"special_erfc", "erfc"}, {"special_erfinv", "erfinv"},
    {"special_exp2", "exp2"}, {"special_expm1", "expm1"}, {"special_log1p", "log1p"},
    {"special_expit", "sigmoid"}, {"special_logit", "logit"}, {"special_gammaln", "lgamma"},
    {"special_round", "round"}, {"special_sinc", "sinc"}, {"special_xlogy", "xlogy"},
    {"__and__", "bitwise_and"}, {"__or__", "bitwise_or"}, {"__xor__", "bitwise_xor"},
    {"__lshift__", "bitwise_left_shift"}, {"__rshift__", "bitwise_right_shift"},
    {"__iand__", "bitwise_and_"}, {"__ior__", "bitwise_or_"}, {"__ixor__", "bitwise_xor_"},
    {"__ilshift__", "bitwise_left_shift_"}, {"__irshift__", "bitwise_right_shift_"},
};
// clang-format on

/// The name itself if it is no synonym.
constexpr std::string_view meaning_of(std::string_view name) {
  for (const Synonym& synonym : elementwise_synonyms) {
    if (synonym.name == name) return synonym.meaning;
  }
  return name;
}

}  // namespace kiln::table
