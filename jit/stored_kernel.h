#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "cache/fields.h"

namespace kiln::jit {

/// A kernel as the disk cache or a bundle holds it. The fields point into bytes that someone else keeps.
struct StoredKernel {
  std::string_view recipe;
  std::string_view variant;
  std::string_view target;
  std::string_view symbol;
  /// Empty in a bundle.
  std::string_view source;
  std::string_view code;

  std::string encode() const {
    return cache::FieldWriter()
        .text(recipe)
        .text(variant)
        .text(target)
        .text(symbol)
        .text(source)
        .text(code)
        .bytes();
  }

  static std::optional<StoredKernel> decode(std::string_view bytes) {
    cache::FieldReader in(bytes);
    const StoredKernel kernel{in.text(), in.text(), in.text(), in.text(), in.text(), in.text()};
    return in.complete() ? std::optional(kernel) : std::nullopt;
  }
};

}  // namespace kiln::jit
