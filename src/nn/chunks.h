#pragma once

// The host's half of templates/chunks.h, for kernels that take many tensors in one launch.

#include <functional>
#include <span>
#include <vector>

#include "launch/call.h"
#include "launch/steps/recording.h"

namespace kiln::nn {

/// Counts a launch's tensors as its kernel does.
class Chunks {
 public:
  explicit Chunks(std::int64_t length) : length_(length) {}

  /// Returns the `end` of the tensor's entry.
  std::int64_t add(const Tensor& tensor) {
    elements_ += tensor.numel();
    return end_ = count() * length_ + tensor.numel();
  }
  std::int64_t count() const { return launch::divide_up(end_, length_); }
  /// A task, or a block, for each chunk.
  launch::Geometry geometry(double cycles_per_element) const {
    return {.tasks = count(),
            .cycles = static_cast<double>(elements_) * cycles_per_element,
            .grid = launch::grid_of(count())};
  }

 private:
  std::int64_t length_;
  std::int64_t end_ = 0;
  std::int64_t elements_ = 0;
};

/// For a launch's own arguments, which only the `run` of `run_with_addresses` may fill.
inline void* address_for(backend::Stream& stream, const Tensor& tensor) {
  const TensorImpl& self = impl(tensor);
  self.storage->mark_use(stream);
  return self.data();
}

/// Counts the writes, and calls `run` with the tensors once they have memory, which in a capture is later.
inline void run_with_addresses(std::string_view name, const std::vector<launch::Given>& given,
                               const std::function<void(std::span<const Tensor>)>& run) {
  for (const launch::Given& each : given) {
    if (each.is_written) impl(*each.tensor).storage->bump_version();
  }
  if (launch::defer(name, given, run)) return;
  std::vector<Tensor> tensors;
  tensors.reserve(given.size());
  for (const launch::Given& each : given) tensors.push_back(*each.tensor);
  run(tensors);
}

}  // namespace kiln::nn
