#include "distributed/watchdog.h"

namespace kiln::distributed {

Watchdog::Watchdog(std::mutex& mutex, std::function<void()> inspect) : mutex_(mutex) {
  thread_ = std::thread([this, inspect = std::move(inspect)] {
    std::unique_lock lock(mutex_);
    while (!ended_.wait_for(lock, std::chrono::milliseconds(50), [this] { return is_ending_; })) inspect();
  });
}

Watchdog::~Watchdog() {
  {
    const std::lock_guard lock(mutex_);
    is_ending_ = true;
  }
  ended_.notify_one();
  thread_.join();
}

}  // namespace kiln::distributed
