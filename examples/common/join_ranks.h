#pragma once

#include <cstdio>
#include <string>

#include "common/choose_device.h"
#include "kiln/distributed.h"

namespace kiln::examples {

/// `choose_device` for a program that may run under mpirun, where each rank takes a GPU of its own.
inline distributed::ProcessGroup join_ranks(std::string_view device_name) {
  std::string line = choose_device_quietly(device_name);
  distributed::ProcessGroup group = distributed::ProcessGroup::world();
  set_default_device(group.device());
  if (group.size() > 1) {
    line = "rank " + std::to_string(group.rank()) + " of " + std::to_string(group.size()) +
           ", device: " + describe(group.device());
  }
  std::fputs((line + '\n').c_str(), stderr);
  return group;
}

}  // namespace kiln::examples
