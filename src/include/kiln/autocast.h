#pragma once

// Mixed precision: while a guard lives, products and convolutions run in a half type, and operations that
// need the range or the digits run in float32. docs/mixed-precision.md has the lists, which are PyTorch's.

#include <optional>

#include "kiln/device.h"
#include "kiln/dtype.h"

namespace kiln {

/// The arguments of `torch.autocast`.
struct AutocastOptions {
  /// Without one, the guard is for both the CPU and the GPUs.
  std::optional<DeviceType> device_type{};
  /// bfloat16 or float16. Without one, it stays what `get_autocast_dtype` says.
  std::optional<DType> dtype{};
  bool enabled = true;
  /// Whether a parameter's cast is kept until the outermost guard ends. Without a value it stays as it is,
  /// which is on at first.
  std::optional<bool> cache_enabled{};
};

/// All of a thread's autocast settings. A guard made from them restores them, later or in another thread.
class KILN_API AutocastState {
 public:
  /// This thread's.
  static AutocastState current();

  /// Those of a thread without a guard.
  constexpr AutocastState() = default;

  bool is_enabled(DeviceType type) const { return enabled_[static_cast<int>(type)]; }
  DType dtype(DeviceType type) const { return dtypes_[static_cast<int>(type)]; }
  bool is_cache_enabled() const { return is_cache_enabled_; }
  /// The settings within a guard with these options.
  AutocastState with(const AutocastOptions& options) const;
  friend bool operator==(const AutocastState& a, const AutocastState& b) = default;

 private:
  bool enabled_[2] = {false, false};
  DType dtypes_[2] = {bfloat16, float16};
  bool is_cache_enabled_ = true;
};

/// Python's `with torch.autocast(...):`, for this thread. Guards nest.
class KILN_API AutocastGuard {
 public:
  explicit AutocastGuard(DType dtype) : AutocastGuard(AutocastOptions{.dtype = dtype}) {}
  explicit AutocastGuard(const AutocastOptions& options)
      : AutocastGuard(AutocastState::current().with(options)) {}
  explicit AutocastGuard(const AutocastState& state);
  ~AutocastGuard();
  AutocastGuard(const AutocastGuard&) = delete;
  AutocastGuard& operator=(const AutocastGuard&) = delete;

 private:
  AutocastState previous_;
  bool enables_;
};

inline bool is_autocast_enabled(DeviceType type = default_device().type()) {
  return AutocastState::current().is_enabled(type);
}

/// Outside any guard, it is bfloat16 for the CPU and float16 for the GPUs.
inline DType get_autocast_dtype(DeviceType type = default_device().type()) {
  return AutocastState::current().dtype(type);
}

}  // namespace kiln
