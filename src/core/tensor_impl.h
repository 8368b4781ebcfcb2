#pragma once

#include <atomic>
#include <functional>
#include <memory>

#include "core/layout.h"
#include "core/storage.h"
#include "kiln/tensor.h"

namespace kiln {

// For this thread's capture, if it has one; see Note [Watched handles].
[[gnu::cold]] void note_handle_read(const Tensor& handle) noexcept;
[[gnu::cold]] void note_handle_copied(const Tensor& handle, const Tensor& source) noexcept;
[[gnu::cold]] void note_tensor_made(const Tensor& handle) noexcept;

/// What autograd keeps in a tensor. The core only owns it.
struct AutogradSlot {
  virtual ~AutogradSlot() = default;
};

/// What a `Tensor` is a handle to. Only `replace_data` changes its geometry.
struct TensorImpl {
  /// Takes over one reference to the storage.
  TensorImpl(Storage* memory, DType type, const Dims& sizes, const Dims& steps, std::int64_t start,
             std::int64_t count)
      : storage(memory),
        offset(start),
        numel(count),
        dtype(type),
        device(memory->device()),
        shape(sizes),
        strides(steps) {}

  /// Null for an undefined tensor.
  static TensorImpl* of(const Tensor& tensor) { return tensor.impl_; }
  /// The handle that takes over this one's first reference.
  Tensor adopt() {
    Tensor tensor;
    tensor.impl_ = this;
    if (backend::any_capture()) note_tensor_made(tensor);
    return tensor;
  }

  /// The graphs that live or are being captured.
  static std::atomic<int>& watchers() { return Tensor::watchers; }

  char* data() const { return numel == 0 ? nullptr : storage->data() + offset * element_size(dtype); }
  Layout layout() const { return {&shape, &strides}; }
  int rank() const { return shape.size(); }

  std::atomic<int> references{1};
  Storage* storage;
  std::int64_t offset;
  std::int64_t numel;
  DType dtype;
  Device device;
  /// For a view, the tensor whose gradient a write to it changes. A base is not itself a view.
  Tensor base;
  /// A view made while gradients were off, which has no place in its base's history.
  bool is_untracked_view = false;
  std::unique_ptr<AutogradSlot> autograd;
  /// After `replace_data`, the earlier storage in whose heap block this object lies, if it does.
  Storage* former_home = nullptr;
  Dims shape;
  Dims strides;
};

/// For what only the host learns, such as a shape. Refuses an undefined tensor.
inline TensorImpl& properties_of(const Tensor& tensor, OpName op) {
  TensorImpl* result = TensorImpl::of(tensor);
  if (result == nullptr) fail(op, "the tensor is undefined");
  return *result;
}

/// The same for any other use, which a capture notes.
inline TensorImpl& impl(const Tensor& tensor, OpName op = "Tensor") {
  if (backend::any_capture()) note_handle_read(tensor);
  return properties_of(tensor, op);
}

/// Uninitialised and contiguous.
Tensor allocate(OpName op, const Dims& shape, DType dtype, Device device);
/// `strides` must be dense, and `shape` checked.
Tensor allocate_strided(const Dims& shape, const Dims& strides, DType dtype, Device device,
                        Storage::Kind kind = Storage::Kind::cached);
/// The strides of a new tensor that imitates `model`.
Dims strides_for(OpName op, const Tensor& model, MemoryFormat format = preserve_format);
/// Uninitialised, with the shape, device and order of dimensions of `model`.
Tensor allocate_like(const Tensor& model, DType dtype);

Tensor borrow(OpName op, void* data, const Dims& shape, const Dims& strides, DType dtype, Device device,
              std::function<void()> give_back);

/// Another tensor on the same storage and version counter, with no base and no history. The geometry must lie
/// inside the storage.
Tensor alias(OpName op, const Tensor& source, const Dims& shape, const Dims& strides, std::int64_t offset,
             DType dtype);
Tensor alias(const Tensor& source);

/// Python's `tensor.data = source`: every handle to the tensor now shows the memory, shape, layout, dtype and
/// device of `source`. Its earlier views keep the old memory. No other thread may be using it.
void replace_data(const Tensor& tensor, const Tensor& source);

/// Whether nothing else can see the tensor's elements, and they fill its storage, so that it may be taken
/// over.
bool is_sole_owner(const Tensor& tensor);

}  // namespace kiln
