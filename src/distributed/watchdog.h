#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

namespace kiln::distributed {

/// A thread that calls `inspect` twenty times a second, with `mutex` held, until it is destroyed.
class Watchdog {
 public:
  Watchdog(std::mutex& mutex, std::function<void()> inspect);
  ~Watchdog();
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;

 private:
  std::mutex& mutex_;
  std::condition_variable ended_;
  bool is_ending_ = false;
  std::thread thread_;
};

}  // namespace kiln::distributed
