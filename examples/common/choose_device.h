#pragma once

#include <string>
#include <string_view>

#include "kiln/device.h"

namespace kiln::examples {

/// Makes `name` the default device; if it is empty, `KILN_DEVICE`, else "auto". Says on standard error which
/// device that is, and why when "auto" fell back on the CPU.
Device choose_device(std::string_view name = "");
/// The same, but returns the line.
std::string choose_device_quietly(std::string_view name);

}  // namespace kiln::examples
