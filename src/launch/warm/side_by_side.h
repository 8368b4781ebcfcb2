#pragma once

#include <cstddef>
#include <functional>

namespace kiln::launch {

/// Calls `work` with each number below `count`, in order of starting, on this thread and up to `jobs` - 1
/// others; 0 stands for the number of cores. After an exception no more are started, and the first is thrown.
void side_by_side(std::size_t count, int jobs, const std::function<void(std::size_t)>& work);

}  // namespace kiln::launch
