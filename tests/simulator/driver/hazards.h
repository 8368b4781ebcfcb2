#pragma once

#include <string>

namespace sim {

/// Reports a race or a read of unwritten memory. As under compute-sanitizer, the program goes on.
void report_hazard(const std::string& kernel, const std::string& text);

}  // namespace sim
