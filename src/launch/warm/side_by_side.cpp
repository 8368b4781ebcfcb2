#include "launch/warm/side_by_side.h"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

#include "backends/backend.h"

namespace kiln::launch {

void side_by_side(std::size_t count, int jobs, const std::function<void(std::size_t)>& work) {
  std::atomic<std::size_t> next{0};
  std::mutex mutex;
  std::exception_ptr failure;
  const auto take_turns = [&] {
    try {
      for (std::size_t i = next++; i < count; i = next++) work(i);
    } catch (...) {
      next = count;
      const std::lock_guard lock(mutex);
      if (!failure) failure = std::current_exception();
    }
  };
  {
    const std::size_t wanted = jobs > 0 ? jobs : backend::cpu_cores();
    std::vector<std::jthread> helpers;
    try {
      while (helpers.size() + 1 < std::min(wanted, count)) helpers.emplace_back(take_turns);
    } catch (const std::system_error&) {
      // Those that did start, and this one, do it all.
    }
    take_turns();
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace kiln::launch
