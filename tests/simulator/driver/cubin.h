#pragma once

#include <map>
#include <string>

namespace sim {

/// What the simulator takes from a cubin. It runs the PTX, and holds launches to what ptxas made of it.
struct Cubin {
  struct Resources {
    int registers = 0;
    int stack_bytes = 0;  ///< spills, and arrays that are indexed at run time
  };

  int architecture = 0;
  std::string ptx;  ///< empty unless it was compiled with -lineinfo
  std::map<std::string, Resources> kernels;
};

bool is_cubin(const void* image);
Cubin read_cubin(const void* image);

}  // namespace sim
