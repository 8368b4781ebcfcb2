#include "kiln/dlpack.h"

#include <dlpack/dlpack.h>
#include <fmt/core.h>

#include <algorithm>
#include <memory>

#include "core/tensor_impl.h"
#include "io/dlpack_types.h"
#include "kiln/creation.h"
#include "kiln/error.h"

namespace kiln {
namespace {

// kDLBool, which headers before DLPack 0.8 lack.
constexpr std::uint8_t bool_code = 6;

DType from_dl_type(DLDataType type) {
  for (const DType dtype : all_dtypes) {
    const DLDataType candidate = io::to_dl_type(dtype);
    if (candidate.code == type.code && candidate.bits == type.bits && type.lanes == 1) return dtype;
  }
  throw Error(fmt::format("from_dlpack: kiln has no dtype for type code {} with {} bits and {} lanes",
                          type.code, type.bits, type.lanes));
}

Device from_dl_device(const DLDevice& device) {
  const int type = device.device_type;
  if (type == kDLCPU || type == kDLCUDAHost) return {};
  if (type == kDLCUDA || type == kDLCUDAManaged) return {DeviceType::cuda, device.device_id};
  throw Error(fmt::format("from_dlpack: device type {} is neither the CPU nor CUDA", type));
}

std::optional<Dims> strides_of(const DLTensor& source, const Dims& shape) {
  // Producers give any stride at all to a dimension that is never stepped along.
  const bool is_empty = std::find(shape.begin(), shape.end(), 0) != shape.end();
  if (source.strides == nullptr || is_empty) return {};
  Dims strides(std::span(source.strides, source.ndim));
  for (int dim = 0; dim < shape.size(); ++dim) {
    if (strides[dim] >= 0) continue;
    if (shape[dim] != 1) {
      throw Error(fmt::format("from_dlpack: strides {} run backwards; make a contiguous copy first",
                              to_string(strides)));
    }
    strides[dim] = 1;
  }
  return strides;
}

/// What the receiver's pointers point into.
struct Export {
  Tensor tensor;
  Dims shape;
  Dims strides;
  DLManagedTensor managed{};
};

}  // namespace

DLDataType io::to_dl_type(DType dtype) {
  constexpr std::uint8_t codes[] = {bool_code, kDLUInt,  kDLInt,    kDLInt,   kDLInt,
                                    kDLInt,    kDLFloat, kDLBfloat, kDLFloat, kDLFloat};
  return {codes[static_cast<int>(dtype)], static_cast<std::uint8_t>(8 * element_size(dtype)), 1};
}

DLManagedTensor* to_dlpack(const Tensor& tensor, const DLPackOptions& options) {
  if (!tensor.defined()) throw Error("to_dlpack: the tensor is undefined");
  if (tensor.requires_grad()) {
    throw Error(
        "to_dlpack: the tensor requires a gradient, which the receiver would not record; use detach()");
  }
  if (!options.non_blocking) synchronize(tensor.device());
  // A receiver calls the deleter as soon as it has queued its last work, not when that has run.
  impl(tensor).storage->mark_lent();

  auto owner = std::make_unique<Export>(Export{tensor, tensor.shape(), tensor.stride()});
  DLTensor& result = owner->managed.dl_tensor;
  result.data = tensor.data_ptr();
  result.device = {tensor.is_cuda() ? kDLCUDA : kDLCPU, tensor.device().index()};
  result.ndim = owner->shape.size();
  result.dtype = io::to_dl_type(tensor.dtype());
  result.shape = owner->shape.begin();
  result.strides = owner->strides.begin();
  owner->managed.manager_ctx = owner.get();
  owner->managed.deleter = [](DLManagedTensor* self) { delete static_cast<Export*>(self->manager_ctx); };
  return &owner.release()->managed;
}

Tensor io::borrow_dl_tensor(const DLTensor& source, std::function<void(void*)> deleter) {
  if (source.ndim < 0 || source.ndim > max_rank) {
    throw Error(fmt::format("from_dlpack: {} dimensions; a tensor has 0 to {}", source.ndim, max_rank));
  }
  if (source.ndim > 0 && source.shape == nullptr) throw Error("from_dlpack: the shape is null");

  const Dims shape(std::span(source.shape, source.ndim));
  const BlobOptions options{
      .dtype = from_dl_type(source.dtype),
      .device = from_dl_device(source.device),
      .strides = strides_of(source, shape),
      .deleter = std::move(deleter),
  };
  void* first = source.data == nullptr ? nullptr : static_cast<char*>(source.data) + source.byte_offset;
  return from_blob(first, shape, options);
}

Tensor from_dlpack(DLManagedTensor* managed) {
  if (managed == nullptr) throw Error("from_dlpack: the pointer is null");
  return io::borrow_dl_tensor(managed->dl_tensor, [managed](void* /*data*/) {
    if (managed->deleter != nullptr) managed->deleter(managed);
  });
}

}  // namespace kiln
