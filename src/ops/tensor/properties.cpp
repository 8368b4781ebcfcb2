// What a tensor is, and reading its elements on the host.

#include <cstring>

#include "core/capture.h"
#include "core/element.h"
#include "launch/call.h"
#include "launch/warm/dry_run.h"

namespace kiln {
namespace {

/// Up to this many elements, reading them one by one is quicker than a kernel that may have to be compiled.
constexpr std::int64_t max_direct_read = 4096;

/// In a dry run, only memory from outside has values. Nothing if the tensor can be read.
std::optional<Scalar> guess_at(const TensorImpl& tensor) {
  launch::DryRun* dry = launch::DryRun::active();
  if (dry == nullptr || tensor.storage->is_exposed() || tensor.storage->is_borrowed()) return {};
  return dry->guess(tensor.dtype);
}

/// A tensor with the same elements that the host can read.
Tensor readable(OpName op, const Tensor& tensor) {
  check_host_may_read(op, tensor);
  if (const std::optional<Scalar> guess = guess_at(impl(tensor))) {
    const Tensor one = allocate(op, {}, tensor.dtype(), Device());
    write_element(impl(one).data(), one.dtype(), *guess);
    return one.expand(tensor.shape());
  }
  const Tensor plain = tensor.detach();
  return plain.device().is_cpu() && plain.numel() <= max_direct_read ? plain : plain.contiguous().cpu();
}

/// Calls `visit` with each element's address, in row-major order.
template <class Visit>
void for_each_element(const TensorImpl& tensor, int dim, const char* address, Visit& visit) {
  if (dim == tensor.rank()) return visit(address);
  const std::int64_t step = tensor.strides[dim] * element_size(tensor.dtype);
  for (std::int64_t i = 0; i < tensor.shape[dim]; ++i)
    for_each_element(tensor, dim + 1, address + i * step, visit);
}

NestedList nest(const TensorImpl& tensor, int dim, std::int64_t offset) {
  if (dim == tensor.rank())
    return read_element(tensor.data() + offset * element_size(tensor.dtype), tensor.dtype);
  std::vector<NestedList> items;
  items.reserve(tensor.shape[dim]);
  for (std::int64_t i = 0; i < tensor.shape[dim]; ++i)
    items.push_back(nest(tensor, dim + 1, offset + i * tensor.strides[dim]));
  return NestedList(std::move(items));
}

int existing_dim(OpName op, const TensorImpl& tensor, std::int64_t dim) {
  if (tensor.rank() == 0) fail(op, "dimension {} was asked of a 0-dim tensor, which has none", dim);
  return wrap_dim(op, dim, tensor.rank());
}

}  // namespace

const Dims& Tensor::shape() const { return properties_of(*this, "shape").shape; }
const Dims& Tensor::stride() const { return properties_of(*this, "stride").strides; }
std::int64_t Tensor::size(std::int64_t dim) const {
  return shape()[existing_dim("size", properties_of(*this, "size"), dim)];
}
std::int64_t Tensor::stride(std::int64_t dim) const {
  return stride()[existing_dim("stride", properties_of(*this, "stride"), dim)];
}
std::int64_t Tensor::storage_offset() const { return properties_of(*this, "storage_offset").offset; }
std::int64_t Tensor::dim() const { return properties_of(*this, "dim").rank(); }
std::int64_t Tensor::numel() const { return properties_of(*this, "numel").numel; }
DType Tensor::dtype() const { return properties_of(*this, "dtype").dtype; }
Device Tensor::device() const { return properties_of(*this, "device").device; }
bool Tensor::is_pinned() const { return properties_of(*this, "is_pinned").storage->is_pinned(); }

void* Tensor::data_ptr() const {
  backend::refuse_capture("data_ptr", "what is done through the pointer would not be replayed");
  const TensorImpl& self = impl(*this, "data_ptr");
  check_has_values("data_ptr", *self.storage);
  self.storage->set_exposed(true);
  return self.data();
}

std::int64_t Tensor::storage_numel() const {
  return static_cast<std::int64_t>(impl(*this, "storage_numel").storage->bytes()) / element_size();
}

bool Tensor::is_alias_of(const Tensor& other) const {
  return impl(*this, "is_alias_of").storage == impl(other, "is_alias_of").storage;
}

bool Tensor::is_contiguous(MemoryFormat memory_format) const {
  const TensorImpl& self = properties_of(*this, "is_contiguous");
  return memory_format == channels_last ? is_channels_last(self.shape, self.strides)
                                        : kiln::is_contiguous(self.shape, self.strides);
}

bool Tensor::is_contiguous(const FormatOptions& options) const {
  return is_contiguous(options.memory_format.value_or(contiguous_format));
}

void* Tensor::typed_data(DType expected) const {
  const TensorImpl& self = impl(*this, "data_ptr");
  if (self.dtype != expected) fail("data_ptr", "asked for {} but the tensor is {}", expected, self.dtype);
  return data_ptr();
}

Scalar Tensor::item() const {
  const TensorImpl& self = impl(*this, "item");
  if (self.numel != 1) fail("item", "expected one element, got {} (shape {})", self.numel, self.shape);
  check_host_may_read("item", *this);
  if (const std::optional<Scalar> guess = guess_at(self)) return *guess;
  if (self.device.is_cpu()) return read_element(self.data(), self.dtype);
  const Tensor host = allocate("item", {}, self.dtype, Device());
  launch::transfer(host, *this);
  return host.item();
}

NestedList Tensor::tolist() const {
  impl(*this, "tolist");
  const Tensor host = readable("tolist", *this);
  return nest(impl(host), 0, 0);
}

std::size_t Tensor::readable_count() const { return impl(*this, "to_vector").numel; }

void Tensor::read_into(void* values, DType dtype) const {
  const Tensor host = readable("to_vector", *this);
  const TensorImpl& self = impl(host);
  if (self.numel == 0) return;
  if (self.dtype == dtype && host.is_contiguous()) {
    std::memcpy(values, self.data(), self.numel * element_size());
    return;
  }
  auto* next = static_cast<char*>(values);
  auto convert = [&](const char* address) {
    write_element(next, dtype, read_element(address, self.dtype));
    next += kiln::element_size(dtype);
  };
  for_each_element(self, 0, self.data(), convert);
}

}  // namespace kiln
