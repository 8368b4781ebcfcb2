#include "common/choose_device.h"

#include <cstdio>
#include <cstdlib>
#include <string>

namespace kiln::examples {

std::string choose_device_quietly(std::string_view name) {
  const char* variable = std::getenv("KILN_DEVICE");
  const bool from_variable = name.empty() && variable != nullptr && variable[0] != '\0';
  if (name.empty()) name = from_variable ? variable : "auto";
  // The library reads the variable itself, and names it if its value is bad.
  const Device device = from_variable ? default_device() : Device(name);
  set_default_device(device);

  std::string line = "device: " + describe(device);
  if (name == "auto" && device.is_cpu()) line += "; no GPU is used: " + cuda_unavailable_reason();
  return line;
}

Device choose_device(std::string_view name) {
  std::fprintf(stderr, "%s\n", choose_device_quietly(name).c_str());
  return default_device();
}

}  // namespace kiln::examples
