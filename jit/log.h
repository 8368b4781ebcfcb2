#pragma once

// KILN_LOG: topics, separated by commas, on which to write to stderr.

#include <string_view>

namespace kiln::jit {

/// Whether each topic of the list is "jit", "vendor" or "schedule".
bool are_log_topics(std::string_view list);
/// Throws `std::runtime_error` if the variable has an unknown topic.
bool logs(std::string_view topic);

}  // namespace kiln::jit
