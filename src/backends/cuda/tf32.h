#pragma once

#include <optional>

namespace kiln::backend::cuda {

/// While it lives, this is what `cudnn_allow_tf32` says on this thread: a recorded convolution runs with the
/// setting that it was recorded with.
class Tf32Guard {
 public:
  explicit Tf32Guard(bool is_allowed);
  ~Tf32Guard();
  Tf32Guard(const Tf32Guard&) = delete;
  Tf32Guard& operator=(const Tf32Guard&) = delete;

 private:
  std::optional<bool> previous_;
};

}  // namespace kiln::backend::cuda
