// Filling, copying and converting.

#include "ops/tensor/copies.h"

#include "autograd/history.h"
#include "core/element.h"
#include "core/overlap.h"
#include "core/promotion.h"
#include "kiln/creation.h"
#include "launch/call.h"
#include "ops/tensor/copy_all.h"
#include "ops/tensor/overwrite.h"

namespace kiln {
namespace ops {
namespace {

void build_fill(launch::RecipeBuilder& builder) { builder.result(builder.value(0)); }

void build_copy(launch::RecipeBuilder& builder) {
  // A half type is copied as bits: quicker than a trip through float32, and a NaN keeps its payload.
  jit::Recipe& recipe = builder.recipe();
  const DType dtype = builder.dtype(0);
  if (dtype != compute_dtype(dtype) && recipe.inputs.size() == 1 &&
      recipe.outputs == std::vector{launch::type_of(dtype)}) {
    recipe.inputs[0].type = recipe.outputs[0] = jit::Type::i16;
  }
  builder.result(builder.value(0));
}

const launch::Registration copies_registration{&copy_definition, &fill_definition};

bool same_dense_layout(const TensorImpl& a, const TensorImpl& b) {
  if (a.shape != b.shape || !is_dense(a.shape, a.strides)) return false;
  for (int d = 0; d < a.rank(); ++d) {
    if (a.shape[d] != 1 && a.strides[d] != b.strides[d]) return false;
  }
  return true;
}

/// Only dense bytes cross between devices. Any rearranging and converting is left to the GPU where it can be.
void copy_between_devices(const Tensor& target, const Tensor& source, bool non_blocking) {
  const TensorImpl& to = impl(target);
  const TensorImpl& from = impl(source);
  if (to.dtype == from.dtype && same_dense_layout(to, from))
    return launch::transfer(target, source, non_blocking);
  Tensor staged;
  if (from.device.is_cuda() && is_dense(to.shape, to.strides)) {
    staged = allocate_strided(to.shape, to.strides, to.dtype, from.device);
  } else {
    const Device where = is_dense(from.shape, from.strides) ? to.device : from.device;
    staged = allocate_strided(from.shape, strides_for("copy_", source), from.dtype, where);
  }
  copy_into(staged, source, non_blocking && staged.is_cuda());
  copy_into(target, staged, non_blocking);
}

/// The engine converts the gradient's dtype and device.
Gradients pass_through(const Backward& backward) { return {backward.grad()}; }

/// The old value has no effect any more, and the source, if there is one, has it all.
Gradients overwritten(const Backward& backward) {
  const Tensor& grad = backward.grad();
  return {backward.needs(0) ? zeros_like(grad) : Tensor(), grad};
}

Tensor copy_of(OpName op, const Tensor& source, const Dims& strides, DType dtype, Device device,
               bool non_blocking = false) {
  // Only pinned memory can receive a copy that is not waited for.
  const bool pins = non_blocking && device.is_cpu() && source.is_cuda();
  Tensor result = allocate_strided(source.shape(), strides, dtype, device,
                                   pins ? Storage::Kind::pinned : Storage::Kind::cached);
  copy_into(result, source, non_blocking);
  if (tracks(source)) record(op, {source}, {result}, {}, pass_through);
  return result;
}

Tensor fill(OpName op, const Tensor& target, const Operand& value) {
  const DType dtype = impl(target, op).dtype;
  if (value.is_absent()) fail(op, "expected a number or a 0-dim tensor, got nothing");
  if (value.is_number()) check_fits(op, value.number(), dtype);
  Tensor source;
  if (value.is_tensor()) {
    source = value.tensor();
    if (impl(source, op).rank() != 0)
      fail(op, "the value must be a number or a 0-dim tensor, got shape {}", source.shape());
    if (overlap(impl(target), impl(source))) source = source.clone();
  }
  Write write(op, target, {&source}, Write::Pattern::constant);
  if (source.defined()) {
    copy_into(target, source.device() == target.device() ? source : source.detach().to(target.device()));
  } else {
    fill_into(target, value.number());
  }
  if (write.tracks()) write.record({}, overwritten);
  return target;
}

}  // namespace

constinit const launch::Definition fill_definition = launch::define<build_fill>("fill");
constinit const launch::Definition copy_definition =
    launch::define<build_copy>("copy").with_companions(copy_all_line);

void copy_into(const Tensor& target, const Tensor& source, bool non_blocking) {
  const TensorImpl& to = impl(target);
  if (impl(source).device != to.device) return copy_between_devices(target, source, non_blocking);
  launch::Call(copy_definition, to.device).input(source).output(target).map(to.shape);
}

void fill_into(const Tensor& target, Scalar value) {
  const TensorImpl& to = impl(target);
  launch::Call(fill_definition, to.device)
      .number(value, compute_dtype(to.dtype))
      .output(target)
      .map(to.shape);
}

Tensor overwrite(OpName op, const Tensor& target, const Tensor& result) {
  Write write(op, target, {&result});
  copy_into(target, result);
  if (write.tracks()) write.record({}, overwritten);
  return target;
}

}  // namespace ops

Tensor Tensor::fill_(const Operand& value) const { return ops::fill("fill_", *this, value); }
Tensor Tensor::zero_() const { return ops::fill("zero_", *this, 0); }

Tensor Tensor::copy_(const Tensor& src, bool non_blocking) const {
  constexpr OpName op = "copy_";
  if (!broadcasts_to(impl(src, op).shape, impl(*this, op).shape)) {
    fail(op, "cannot broadcast shape {} into the target's shape {}", src.shape(), shape());
  }
  ops::Write write(op, *this, {&src});
  // `a[i] += b` ends by assigning a view to itself.
  const bool is_itself = src.dtype() == dtype() && src.is_alias_of(*this) && same_elements(*impl_, impl(src));
  if (!is_itself) ops::copy_into(*this, src, non_blocking);
  if (write.tracks()) write.record({}, ops::overwritten);
  return *this;
}

Tensor Tensor::clone(const FormatOptions& options) const {
  const Dims strides = strides_for("clone", *this, options.memory_format.value_or(preserve_format));
  return ops::copy_of("clone", *this, strides, dtype(), device());
}

Tensor Tensor::contiguous(MemoryFormat memory_format) const {
  impl(*this, "contiguous");
  if (is_contiguous(memory_format)) return *this;
  return ops::copy_of("clone", *this, format_strides("contiguous", shape(), memory_format), dtype(),
                      device());
}

Tensor Tensor::contiguous(const FormatOptions& options) const {
  return contiguous(options.memory_format.value_or(contiguous_format));
}

Tensor Tensor::to(const ToOptions& options) const {
  const TensorImpl& self = impl(*this, "to");
  const DType dtype = options.dtype.value_or(self.dtype);
  const Device device = options.device.value_or(self.device);
  const MemoryFormat format = options.memory_format;
  const bool has_format = format == preserve_format ||
                          resembles_channels_last(self.shape, self.strides) == (format == channels_last);
  if (dtype == self.dtype && device == self.device && has_format && !options.copy) return *this;
  return ops::copy_of("to_copy", *this, strides_for("to", *this, format), dtype, device,
                      options.non_blocking);
}

Tensor Tensor::to(Device device, std::optional<DType> dtype, bool non_blocking) const {
  return to(ToOptions{.dtype = dtype, .device = device, .non_blocking = non_blocking});
}

Tensor Tensor::cuda() const {
  if (is_cuda()) return *this;
  return to(default_device().is_cuda() ? default_device() : Device(DeviceType::cuda));
}

Tensor Tensor::pin_memory() const {
  constexpr OpName op = "pin_memory";
  const TensorImpl& self = impl(*this, op);
  if (!self.device.is_cpu()) fail(op, "only a CPU tensor can be pinned, got one on {}", self.device);
  if (is_pinned()) return *this;
  Tensor result =
      allocate_strided(self.shape, strides_for(op, *this), self.dtype, self.device, Storage::Kind::pinned);
  ops::copy_into(result, *this);
  if (ops::tracks(*this)) ops::record(op, {*this}, {result}, {}, ops::pass_through);
  return result;
}

}  // namespace kiln
