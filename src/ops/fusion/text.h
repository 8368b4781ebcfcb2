#pragma once

#include <algorithm>
#include <string_view>

namespace kiln::ops {

/// Removes and returns the text up to the separator. Unlike `jit::split`, it keeps empty parts.
inline std::string_view take_until(std::string_view& text, std::string_view separator) {
  const std::string_view first = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), first.size() + separator.size()));
  return first;
}

}  // namespace kiln::ops
