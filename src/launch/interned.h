#pragma once

// Definitions that are made from texts at run time.

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>

#include "cache/key.h"

namespace kiln {

/// The one `T` made from this text. It is never destroyed, since loaded kernels are keyed by its definitions.
template <class T>
const T& interned(std::string_view text) {
  static constinit std::mutex mutex;
  static auto* const all = new std::map<std::string, std::unique_ptr<const T>, std::less<>>;
  const std::lock_guard lock(mutex);
  auto found = all->find(text);
  if (found == all->end()) found = all->emplace(text, std::make_unique<const T>(text)).first;
  return *found->second;
}

/// Tells apart, in recipes' names, the definitions that are made from texts.
inline std::string digest_of(std::string_view text) { return to_string(cache::hash(text)).substr(0, 16); }

}  // namespace kiln
