#pragma once

#include <unistd.h>

#include <cerrno>
#include <string>
#include <system_error>
#include <utility>

namespace kiln::io {

/// Owns a file descriptor, or none.
class Descriptor {
 public:
  Descriptor() = default;
  ~Descriptor() { close(); }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;

  /// Takes what `open` returned, and says whether that succeeded.
  bool adopt(int number) {
    number_ = number;
    return is_open();
  }
  bool close() { return !is_open() || ::close(std::exchange(number_, -1)) == 0; }
  bool is_open() const { return number_ >= 0; }
  int number() const { return number_; }

 private:
  int number_ = -1;
};

inline std::string last_system_error() { return std::generic_category().message(errno); }

}  // namespace kiln::io
