#pragma once

#include <unordered_map>

#include "core/handles.h"

namespace kiln::ops::autocast {

/// The casts of parameters, for one thread's outermost guard.
///
/// Only values are kept. Each use gets a history of its own, so the cache needs no rule for grad modes or a
/// second backward, and the gradients of several uses add up in the parameter's dtype.
class CastCache {
 public:
  /// The same as `tensor.to(dtype)`.
  Tensor cast(const Tensor& tensor, DType dtype);

 private:
  struct Kept {
    bool serves(const Tensor& tensor, DType dtype) const;

    /// Keeps the storage alive, so that no other takes its address.
    Tensor source;
    std::uint64_t version = 0;
    Tensor values;
    const backend::Stream* stream = nullptr;
  };

  void drop_unreachable();

  std::unordered_map<const TensorImpl*, Kept> kept_;
  std::size_t size_to_sweep_at_ = 16;
};

}  // namespace kiln::ops::autocast
