#pragma once

// Note [Watched handles]: a replay repeats launches on fixed memory, where the step's C++ would look at its
// variables again. So a graph remembers the address of each `Tensor` object that its step read or assigned,
// and looks at it before a replay. A handle's destructor withdraws the address.

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "core/tensor_impl.h"

namespace kiln {

namespace replay {
class Variable;
}

/// Where a tensor's elements lie, without a claim on them. An undefined tensor has no storage.
struct Placement {
  static Placement of(const Tensor& tensor);

  bool defined() const { return storage != nullptr; }
  bool is_empty() const { return defined() && product(shape) == 0; }
  /// Whether both are the same elements in the same order, or both undefined.
  bool operator==(const Placement& other) const;
  /// The same as `*this == of(tensor)`.
  bool is_that_of(const Tensor& tensor) const;
  /// A new tensor on the storage, which must still live.
  Tensor view() const;

  Storage* storage = nullptr;
  std::int64_t offset = 0;
  DType dtype = float32;
  Dims shape{};
  Dims strides{};
};

/// One `Tensor` object, for all the graphs that watch it.
struct HandleWatch {
  /// The existing one, or a new one.
  static std::shared_ptr<HandleWatch> of(const Tensor& handle);
  /// The handle is being destroyed.
  static void withdraw(const Tensor& handle) noexcept;
  /// While it is held, no watched handle is destroyed by another thread. It also guards `readers`.
  static std::recursive_mutex& mutex();

  explicit HandleWatch(Tensor* address) : handle(address) {}
  HandleWatch(const HandleWatch&) = delete;
  HandleWatch& operator=(const HandleWatch&) = delete;
  ~HandleWatch();

  /// Null once it is destroyed.
  std::atomic<Tensor*> handle;
  /// Of the living graphs that depend on its value, in the order of their captures.
  std::vector<replay::Variable*> readers;
};

}  // namespace kiln
