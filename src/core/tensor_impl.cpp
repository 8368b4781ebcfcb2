#include "core/tensor_impl.h"

#include <new>

#include "core/handles.h"

namespace kiln {
namespace {

/// See Note [One allocation].
Tensor first_tensor(Storage* storage, const Dims& shape, const Dims& strides, DType dtype,
                    std::int64_t numel) {
  return (new (storage->room()) TensorImpl(storage, dtype, shape, strides, 0, numel))->adopt();
}

}  // namespace

Tensor allocate_strided(const Dims& shape, const Dims& strides, DType dtype, Device device,
                        Storage::Kind kind) {
  const std::int64_t numel = product(shape);
  Storage* storage = Storage::allocate(numel * element_size(dtype), device, kind, sizeof(TensorImpl));
  return first_tensor(storage, shape, strides, dtype, numel);
}

Tensor allocate(OpName op, const Dims& shape, DType dtype, Device device) {
  checked_numel(op, shape);
  return allocate_strided(shape, contiguous_strides(shape), dtype, device);
}

Dims strides_for(OpName op, const Tensor& model, MemoryFormat format) {
  const TensorImpl& self = impl(model, op);
  if (format != preserve_format) return format_strides(op, self.shape, format);
  if (is_dense(self.shape, self.strides)) return self.strides;
  const Layout layout = self.layout();
  return strides_like(self.shape, {&layout, 1});
}

Tensor allocate_like(const Tensor& model, DType dtype) {
  return allocate_strided(model.shape(), strides_for("empty_like", model), dtype, model.device());
}

Tensor borrow(OpName op, void* data, const Dims& shape, const Dims& strides, DType dtype, Device device,
              std::function<void()> give_back) {
  const std::int64_t numel = checked_numel(op, shape);
  const std::size_t bytes = span_of(op, shape, strides) * element_size(dtype);
  Storage* storage = Storage::borrow(data, bytes, device, std::move(give_back), sizeof(TensorImpl));
  return first_tensor(storage, shape, strides, dtype, numel);
}

Tensor alias(OpName op, const Tensor& source, const Dims& shape, const Dims& strides, std::int64_t offset,
             DType dtype) {
  Storage* storage = impl(source, op).storage;
  const std::int64_t numel = checked_numel(op, shape);
  auto* result = new TensorImpl(storage, dtype, shape, strides, offset, numel);
  storage->retain();
  return result->adopt();
}

Tensor alias(const Tensor& source) {
  const TensorImpl& self = impl(source, "detach");
  return alias("detach", source, self.shape, self.strides, self.offset, self.dtype);
}

void replace_data(const Tensor& tensor, const Tensor& source) {
  TensorImpl& self = impl(tensor);
  const TensorImpl& other = impl(source);
  other.storage->retain();
  Storage* old = std::exchange(self.storage, other.storage);
  self.offset = other.offset;
  self.dtype = other.dtype;
  self.device = other.device;
  self.numel = other.numel;
  self.shape = other.shape;
  self.strides = other.strides;
  self.base = Tensor();
  self.is_untracked_view = false;
  if (&self == old->room() && self.former_home == nullptr) {
    self.former_home = old;
  } else {
    old->release();
  }
  if (self.former_home != nullptr && self.former_home->is_unique()) self.former_home->drop_elements();
}

bool is_sole_owner(const Tensor& tensor) {
  const TensorImpl& self = impl(tensor);
  const Storage& storage = *self.storage;
  return self.references.load(std::memory_order_acquire) == 1 && storage.is_unique() &&
         !storage.is_borrowed() &&
         storage.bytes() == static_cast<std::size_t>(self.numel) * element_size(self.dtype) &&
         is_dense(self.shape, self.strides);
}

Tensor::Tensor(const Tensor& other) noexcept : impl_(other.impl_) {
  if (backend::any_capture()) note_handle_copied(*this, other);
  if (impl_ != nullptr) impl_->references.fetch_add(1, std::memory_order_relaxed);
}

void Tensor::release() noexcept {
  if (is_watched()) HandleWatch::withdraw(*this);
  if (impl_ == nullptr) return;
  std::atomic<int>& references = impl_->references;
  if (references.load(std::memory_order_acquire) != 1 &&
      references.fetch_sub(1, std::memory_order_acq_rel) != 1)
    return;
  Storage* storage = impl_->storage;
  if (Storage* home = impl_->former_home) {
    impl_->~TensorImpl();
    home->release();
  } else if (impl_ == storage->room()) {
    impl_->~TensorImpl();
  } else {
    delete impl_;
  }
  storage->release();
}

}  // namespace kiln
