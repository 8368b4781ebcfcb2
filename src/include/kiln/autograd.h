#pragma once

// Reverse-mode differentiation. Tensor has `requires_grad_`, `backward`, `grad`, `detach` and
// `register_hook`.

#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "kiln/tensor.h"

namespace kiln {

/// Whether this thread records operations for `backward`.
KILN_API bool is_grad_enabled();
KILN_API void set_grad_enabled(bool enabled);

/// Sets this thread's grad mode while it lives.
class GradModeGuard {
 public:
  explicit GradModeGuard(bool enabled) : previous_(is_grad_enabled()) { set_grad_enabled(enabled); }
  ~GradModeGuard() { set_grad_enabled(previous_); }
  GradModeGuard(const GradModeGuard&) = delete;
  GradModeGuard& operator=(const GradModeGuard&) = delete;

 private:
  bool previous_;
};

/// Python's `with torch.no_grad():`.
class NoGradGuard : public GradModeGuard {
 public:
  NoGradGuard() : GradModeGuard(false) {}
};

namespace autograd {

/// The gradients of `outputs` with respect to `inputs`, returned rather than added to the leaves. An input
/// that the outputs do not depend on is an error, or an undefined tensor with `allow_unused`.
KILN_API std::vector<Tensor> grad(TensorList outputs, TensorList inputs, TensorList grad_outputs = {},
                                  bool retain_graph = false, bool allow_unused = false);

/// What a user-defined function's forward hands to its backward.
class FunctionContext {
 public:
  /// Keeps tensors for backward, which refuses to run if one was overwritten since.
  virtual void save_for_backward(TensorList tensors) = 0;
  virtual std::vector<Tensor> saved_tensors() const = 0;
  virtual bool needs_input_grad(std::size_t input) const = 0;

 protected:
  ~FunctionContext() = default;
};

/// An operation with a derivative of your own. Both parts run without recording.
struct KILN_API Function {
  using Step = std::function<std::vector<Tensor>(FunctionContext&, const std::vector<Tensor>&)>;

  /// Shown in errors and by `grad_fn_name`.
  std::string name;
  /// Inputs to outputs.
  Step forward;
  /// One gradient for each output to one for each input, undefined where there is none.
  Step backward;

  std::vector<Tensor> apply(TensorList inputs) const;
};

}  // namespace autograd

/// Calls `hook(leaf)` during each `backward`, as soon as the leaf's gradient is complete.
KILN_API HookHandle register_post_accumulate_grad_hook(const Tensor& leaf,
                                                       std::function<void(const Tensor&)> hook);

}  // namespace kiln
